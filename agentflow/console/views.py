from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from agentflow import engine
from agentflow.accounts.access import Right, may, readable_task, readable_tasks, require
from agentflow.console.banner import banner_for
from agentflow.machine.errors import Invalid, Refused
from agentflow.machine.events import RETRY, Event
from agentflow.machine.snapshot import Snapshot
from agentflow.machine.transition import transition
from agentflow.pages import files
from agentflow.pages.views import english_page, status_of
from agentflow.records import checkpoints
from agentflow.records.models import Task
from approvals import audience
from approvals.requests import open_request

PAGE_SIZE = 50
# Of checkpoints, effects and audit entries, the task page shows the latest. The API has them all.
LATEST = 100


@english_page
@require_safe
def home(request: HttpRequest) -> HttpResponse:
    if may(request.user, Right.DECIDE):
        return redirect("agentflow:inbox")
    if may(request.user, Right.READ_OWN):
        return redirect("agentflow:tasks")
    return redirect("agentflow:people" if may(request.user, Right.MANAGE_PEOPLE) else "agentflow:account")


@english_page
@require_safe
def tasks(request: HttpRequest) -> HttpResponse:
    newest_first = readable_tasks(request.user).defer("base").order_by("-created_at", "-id")
    template = "agentflow/tasks.html" + ("#tasks" if request.headers.get("HX-Request") else "")
    return render(
        request, template, {"tasks": Paginator(newest_first, PAGE_SIZE).get_page(request.GET.get("page"))}
    )


@english_page
@require_safe
def task(request: HttpRequest, thread_id: str) -> HttpResponse:
    found = readable_task(request.user, thread_id)
    if not request.headers.get("HX-Request"):
        return render(request, "agentflow/task.html", _details(found))
    if request.GET.get("seen") == found.updated_at.isoformat():
        return HttpResponse(status=204)
    return render(request, "agentflow/task.html#task", _details(found))


@english_page
@require_POST
def retry(request: HttpRequest, thread_id: str) -> HttpResponse:
    return _command(request, thread_id, lambda **said: f"Resumed at {engine.retry(thread_id, **said).state}.")


@english_page
@require_POST
def resolve(request: HttpRequest, thread_id: str, effect_id: UUID) -> HttpResponse:
    def record(**said: Any) -> str:
        if request.POST.get("happened") not in ("yes", "no"):
            raise Invalid("Say whether it happened.")
        effect = engine.resolve(effect_id, happened=request.POST["happened"] == "yes", **said)
        return f"{effect.name} is recorded as {effect.get_status_display().lower()}."

    return _command(request, thread_id, record)


@english_page
@require_safe
def file(request: HttpRequest, thread_id: str, sha256: str) -> HttpResponse:
    return files.serve(checkpoints.current(readable_task(request.user, thread_id)).context, sha256)


def _command(request: HttpRequest, thread_id: str, run: Callable[..., str]) -> HttpResponse:
    """A refusal shows the task as it now is, and keeps the reason that was typed."""
    require(request.user, Right.RECOVER)
    reason, sequence = request.POST.get("reason", ""), request.POST.get("sequence", "")
    try:
        if not sequence.isdecimal() or len(sequence) > 9:
            raise Invalid("The form did not say which checkpoint you saw. Reload the page.")
        messages.success(request, run(reason=reason, by=request.user, sequence=int(sequence)))
    except Refused as refusal:
        context = _details(readable_task(request.user, thread_id)) | {"refusal": refusal, "reason": reason}
        return render(request, "agentflow/task.html", context, status=status_of(refusal))
    return redirect("agentflow:task", thread_id)


def _details(task: Task) -> dict[str, Any]:
    snapshot = checkpoints.current(task)
    return {
        "task": task,
        "snapshot": snapshot,
        "banner": banner_for(task),
        "resumes_at": task.recoverable and _resumes_at(task, snapshot),
        "approval": (approval := open_request(task)),
        "shortfall": approval and audience.shortfall(approval),
        "requests": task.approval_requests.prefetch_related("decisions__by", "decisions__delegate")
        .defer("subject")
        .order_by("-created_at")[:LATEST],
        "checkpoints": task.checkpoints.defer("delta").order_by("-sequence")[:LATEST],
        "effects": task.effects.select_related("grant")
        .defer("arguments", "result", "grant__subject")
        .order_by("-position")[:LATEST],
        "flagged": task.effects.exclude(flag="").defer("arguments", "result")[:LATEST],
        "audit": task.audit.order_by("-sequence")[:LATEST],
    }


def _resumes_at(task: Task, snapshot: Snapshot) -> str:
    return transition(task.program, snapshot, Event(RETRY), checkpoints.History(task)).state
