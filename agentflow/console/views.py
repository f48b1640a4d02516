from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from agentflow import engine
from agentflow.accounts.access import Right, may, readable_task, readable_tasks, require
from agentflow.accounts.roles import User
from agentflow.console.banner import banner_for
from agentflow.machine.errors import Forbidden, Invalid, Refused
from agentflow.machine.events import RETRY, Event
from agentflow.machine.snapshot import Snapshot
from agentflow.machine.transition import transition
from agentflow.pages import files
from agentflow.pages.views import page, status_of
from agentflow.records import checkpoints
from agentflow.records.models import Task
from approvals.requests import open_request

PAGE_SIZE = 50
# Of checkpoints, effects and audit entries, the task page shows the latest. The API has them all.
LATEST = 100


@page
@require_safe
def home(request: HttpRequest) -> HttpResponse:
    if may(request.user, Right.DECIDE):
        return redirect("agentflow:inbox")
    if may(request.user, Right.READ_OWN):
        return redirect("agentflow:tasks")
    raise Forbidden("No page belongs to your roles. Approvers have an inbox, and operators see tasks.")


@page
@require_safe
def tasks(request: HttpRequest) -> HttpResponse:
    newest_first = readable_tasks(request.user).defer("base").order_by("-created_at", "-id")
    template = "agentflow/tasks.html" + ("#tasks" if request.headers.get("HX-Request") else "")
    return render(
        request, template, {"tasks": Paginator(newest_first, PAGE_SIZE).get_page(request.GET.get("page"))}
    )


@page
@require_safe
def task(request: HttpRequest, thread_id: str) -> HttpResponse:
    found = readable_task(request.user, thread_id)
    if not request.headers.get("HX-Request"):
        return render(request, "agentflow/task.html", _details(found))
    if request.GET.get("seen") == found.updated_at.isoformat():
        return HttpResponse(status=204)
    return render(request, "agentflow/task.html#task", _details(found))


@page
@require_POST
def retry(request: HttpRequest, thread_id: str) -> HttpResponse:
    user: User = request.user
    require(user, Right.RECOVER)
    reason, sequence = request.POST.get("reason", ""), request.POST.get("sequence", "")
    try:
        if not sequence.isdecimal() or len(sequence) > 9:
            raise Invalid("The form did not say which checkpoint you saw. Reload the page.")
        retried = engine.retry(thread_id, reason=reason, by=user, sequence=int(sequence))
    except Refused as refusal:
        context = _details(readable_task(user, thread_id)) | {"refusal": refusal, "reason": reason}
        return render(request, "agentflow/task.html", context, status=status_of(refusal))
    messages.success(request, f"Resumed at {retried.state}.")
    return redirect("agentflow:task", thread_id)


@page
@require_safe
def file(request: HttpRequest, thread_id: str, sha256: str) -> HttpResponse:
    return files.serve(checkpoints.current(readable_task(request.user, thread_id)).context, sha256)


def _details(task: Task) -> dict[str, Any]:
    snapshot = checkpoints.current(task)
    return {
        "task": task,
        "snapshot": snapshot,
        "banner": banner_for(task),
        "resumes_at": task.recoverable and _resumes_at(task, snapshot),
        "approval": open_request(task),
        "checkpoints": task.checkpoints.defer("delta").order_by("-sequence")[:LATEST],
        "effects": task.effects.select_related("grant")
        .defer("arguments", "result", "grant__subject")
        .order_by("-position")[:LATEST],
        "audit": task.audit.order_by("-sequence")[:LATEST],
    }


def _resumes_at(task: Task, snapshot: Snapshot) -> str:
    return transition(task.program, snapshot, Event(RETRY), checkpoints.History(task)).state
