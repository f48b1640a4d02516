from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Status

from agentflow.accounts.access import Right, readable_task, readable_tasks, require
from agentflow.accounts.roles import User
from agentflow.api import representations as show
from agentflow.api.shapes import Body, Paging
from agentflow.console.filters import TaskFilter
from agentflow.console.waterfall import outside_spans
from agentflow.engine import start_once
from agentflow.machine.data.values import Data
from agentflow.records import evidence

router = Router()
_OUTSIDE = "outside."


class NewTask(Body):
    workflow: str
    input: Any
    thread_id: str | None = None
    budget: float | None = None


class TaskPage(TaskFilter, Paging):
    pass


@router.post("/tasks", response={200: Any, 201: Any})
def start_task(request: HttpRequest, body: NewTask) -> Status[Data]:
    user: User = request.user
    require(user, Right.START)
    task, created = start_once(
        body.workflow, body.input, thread_id=body.thread_id, by=user, budget=body.budget
    )
    return Status(201 if created else 200, show.task(task))


@router.get("/tasks")
def list_tasks(request: HttpRequest, filters: Query[TaskPage]) -> Data:
    tasks = filters.apply(readable_tasks(request.user).defer("base"))
    return filters.page(tasks, "-created_at", show.task_summary)


@router.get("/tasks/{thread_id}")
def get_task(request: HttpRequest, thread_id: str) -> Data:
    return show.task(readable_task(request.user, thread_id))


@router.get("/tasks/{thread_id}/checkpoints")
def list_checkpoints(request: HttpRequest, thread_id: str, paging: Query[Paging]) -> Data:
    return paging.page(readable_task(request.user, thread_id).checkpoints.all(), "sequence", show.checkpoint)


@router.get("/tasks/{thread_id}/effects")
def list_effects(request: HttpRequest, thread_id: str, paging: Query[Paging]) -> Data:
    return paging.page(readable_task(request.user, thread_id).effects.all(), "position", show.effect)


@router.get("/tasks/{thread_id}/audit")
def list_audit(request: HttpRequest, thread_id: str, paging: Query[Paging]) -> Data:
    return paging.page(readable_task(request.user, thread_id).audit.all(), "sequence", show.audit_entry)


@router.get("/tasks/{thread_id}/trace")
def list_trace(request: HttpRequest, thread_id: str, paging: Query[Paging]) -> Data:
    """The task's own spans, and then those that were sent for its thread from elsewhere."""
    task, items, cursor = readable_task(request.user, thread_id), [], paging.cursor
    if not cursor.startswith(_OUTSIDE):
        own = paging.page(task.spans.all(), "started_at", show.span)
        if own["next"]:
            return own
        items, cursor = own["items"], ""
    outside = outside_spans(task)
    if len(items) == paging.limit:
        return {"items": items, "next": _OUTSIDE if outside.exists() else None}
    rest = Paging(cursor=cursor.removeprefix(_OUTSIDE), limit=paging.limit - len(items))
    page = rest.page(outside, "started_at", show.outside_span)
    return {"items": items + page["items"], "next": page["next"] and _OUTSIDE + page["next"]}


@router.get("/tasks/{thread_id}/evidence")
def get_evidence(request: HttpRequest, thread_id: str) -> HttpResponse:
    return HttpResponse(
        evidence.export(readable_task(request.user, thread_id)), content_type="application/json"
    )
