"""A command for many tasks: choosing them, the preview, and then progress and results."""

from typing import Any
from uuid import UUID

from django.db.models import Count, Max, Min
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from agentflow import engine
from agentflow.accounts.access import Right, readable_tasks, require
from agentflow.accounts.roles import User
from agentflow.console import commands
from agentflow.console.filters import TaskFilter
from agentflow.machine.actions.registration import registry
from agentflow.machine.data.values import storable_text
from agentflow.machine.errors import Invalid, Refused
from agentflow.pages import paging
from agentflow.pages.views import english_page, live, status_of
from agentflow.records.models import STANDING, Batch, Effect, ItemStatus, Task, Worker
from agentflow.records.models.workflow import program_of

PAGE_SIZE = 50
# Of the kinds of failure in a batch, this many get a forecast.
MOST_GROUPS = 5


@english_page
@require_POST
def new_batch(request: HttpRequest) -> HttpResponse:
    user: User = request.user
    require(user, Right.RECOVER)
    if request.POST.get("scope") == "all":
        tasks = TaskFilter.read(QueryDict(request.POST.get("filter", ""))).apply(readable_tasks(user))
    else:
        tasks = readable_tasks(user).filter(thread_id__in=map(storable_text, request.POST.getlist("task")))
    if not tasks.exists():
        raise Invalid("No task is selected. Go back, and tick some or choose all that match.")
    return redirect(
        "agentflow:batch", engine.preview_batch(request.POST.get("command", ""), tasks, by=user).pk
    )


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def batch(request: HttpRequest, batch_id: UUID) -> HttpResponse:
    user: User = request.user
    require(user, Right.RECOVER if request.method == "POST" else Right.READ_ALL)
    if request.method != "POST":
        return live(request, "agentflow/console/batch.html", _details(request, batch_id))
    try:
        engine.start_batch(batch_id, reason=request.POST.get("reason", ""), by=user)
    except Refused as refusal:
        context = _details(request, batch_id) | {"refusal": refusal}
        return render(request, "agentflow/console/batch.html", context, status=status_of(refusal))
    return redirect(request.path)


def _details(request: HttpRequest, batch_id: UUID) -> dict[str, Any]:
    found = engine.find_batch(batch_id)
    items = found.items.select_related("task__workflow").defer("task__base")
    if request.GET.get("status") in ItemStatus.values:
        items = items.filter(status=request.GET["status"])
    shown, cursor = paging.after(items, "id", request.GET.get("cursor", ""), PAGE_SIZE)
    counts = engine.batch_progress(found)
    return {
        "batch": found,
        "counts": counts,
        "finished": counts["done"] + counts["refused"],
        "items": shown,
        "cursor": cursor,
        "no_worker": counts["pending"]
        and not Worker.objects.answering().exists()
        and engine.why_no_worker("", []),
    } | ({} if found.started_at else _preview(request, found))


def _preview(request: HttpRequest, found: Batch) -> dict[str, Any]:
    ready = Task.objects.filter(pk__in=found.items.filter(status=ItemStatus.READY).values("task"))
    if found.command == "retry":
        groups = list(
            ready.values("workflow__name", "failed_in", "cause")
            .annotate(count=Count("id"), example=Min("thread_id"))
            .order_by("-count")
        )
        for group in groups[:MOST_GROUPS]:
            example = Task.objects.get(thread_id=group["example"])
            group["preview"] = commands.preview_of(commands.Retry(example, request.user))
        return {"groups": groups}
    standing = Effect.objects.filter(task__in=ready, status__in=STANDING, undoes=None)
    rows = standing.values_list("action", "task__version").annotate(count=Count("id"), last=Max("position"))
    totals: dict[tuple[str, bool], int] = {}
    for action, version, count, _ in rows.order_by("-last"):
        kind = action, program_of(version).described(action, registry)["has_undo"]
        totals[kind] = totals.get(kind, 0) + count
    return {"standing": [(*kind, count) for kind, count in totals.items()]}
