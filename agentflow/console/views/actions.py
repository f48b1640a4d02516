"""Every action, how many tasks stand at it, and pausing it."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agentflow import engine
from agentflow.accounts.access import Right, require
from agentflow.accounts.roles import User
from agentflow.engine.commands.pause import known_actions
from agentflow.machine.actions import registry
from agentflow.machine.errors import Refused
from agentflow.pages.views import english_page, status_of
from agentflow.records.models import Pause, Status, Task


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def actions(request: HttpRequest) -> HttpResponse:
    user: User = request.user
    require(user, Right.RECOVER if request.method == "POST" else Right.READ_ALL)
    refusal = None
    if request.method == "POST":
        name, resuming = request.POST.get("action", ""), "resume" in request.POST
        try:
            (engine.resume if resuming else engine.pause)(
                name, reason=request.POST.get("reason", ""), by=user
            )
        except Refused as refused:
            refusal = refused
        else:
            messages.success(request, f"{name} is {'resumed' if resuming else 'paused'}.")
            return redirect(request.path)
    pauses = Pause.objects.in_bulk()
    at_work = Task.objects.filter(
        status__in=[Status.QUEUED, Status.RUNNING, Status.COMPENSATING, Status.IN_DOUBT]
    )
    counts = dict(at_work.values_list("action").annotate(Count("id")))
    rows = [
        {"name": name, "pause": pauses.get(name), "count": counts.get(name, 0)}
        | (registry[name].describe() if name in registry else {})
        for name in sorted(known_actions(), key=lambda name: (name not in pauses, name))
    ]
    context = {"actions": rows, "refusal": refusal}
    return render(
        request, "agentflow/console/actions.html", context, status=status_of(refusal) if refusal else 200
    )
