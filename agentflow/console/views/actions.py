"""Every action with its queue and limits, and what an operator can do to hold one back."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agentflow import engine
from agentflow.accounts.access import Right, require
from agentflow.accounts.roles import User
from agentflow.machine.actions.registration import registry
from agentflow.machine.errors import Invalid, Refused
from agentflow.pages.views import english_page, status_of
from agentflow.records.models import Limit, Pause, Status, Task, Worker


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def actions(request: HttpRequest) -> HttpResponse:
    user: User = request.user
    require(user, Right.RECOVER if request.method == "POST" else Right.READ_ALL)
    refusal = None
    if request.method == "POST":
        try:
            messages.success(request, _carry_out(request.POST, user))
            return redirect(request.path)
        except Refused as refused:
            refusal = refused
    pauses, overrides, workers = (
        Pause.objects.in_bulk(),
        Limit.objects.in_bulk(),
        list(Worker.objects.answering()),
    )
    at_work = Task.objects.filter(
        status__in=[Status.QUEUED, Status.RUNNING, Status.COMPENSATING, Status.IN_DOUBT]
    )
    counts = dict(at_work.values_list("action").annotate(Count("id")))
    rows = [
        {
            "name": name,
            "pause": pauses.get(name),
            "count": counts.get(name, 0),
            "queue": engine.queue_of(name),
            "is_unserved": any(name in w.actions for w in workers)
            and not any(name in w.served for w in workers),
            "override": overrides.get(name),
            "limits": overrides.get(name) or (name in registry and registry[name].limits),
        }
        | (registry[name].describe() if name in registry else {})
        for name in sorted(engine.known_actions(), key=lambda name: (name not in pauses, name))
    ]
    context = {"actions": rows, "silent": engine.silent_workers(), "refusal": refusal}
    return render(
        request, "agentflow/console/actions.html", context, status=status_of(refusal) if refusal else 200
    )


def _carry_out(posted: QueryDict, by: User) -> str:
    name, reason = posted.get("action", ""), posted.get("reason", "")
    if "worker" in posted:
        engine.confirm_worker_ended(_number(posted["worker"], "The worker") or 0, reason=reason, by=by)
        return "The worker is recorded as ended."
    if "reset" in posted:
        engine.reset_limits(name, reason=reason, by=by)
        return f"{name} has the limits in its code again."
    if "limit" in posted:
        concurrency = _number(posted.get("concurrency", ""), "The most at once")
        engine.set_limits(name, concurrency=concurrency, rate=posted.get("rate"), reason=reason, by=by)
        return f"The limits of {name} are saved."
    (engine.resume if "resume" in posted else engine.pause)(name, reason=reason, by=by)
    return f"{name} is {'resumed' if 'resume' in posted else 'paused'}."


def _number(typed: object, what: str) -> int | None:
    if (text := str(typed).strip()) and not (text.isdecimal() and len(text) < 19):
        raise Invalid(f"{what} must be a whole number.")
    return int(text) if text else None
