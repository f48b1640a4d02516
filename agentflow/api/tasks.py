from datetime import UTC, datetime
from typing import Any

from django.db.models import Q
from django.http import HttpRequest
from ninja import Query, Router, Status

from agentflow.accounts.access import Right, readable_task, readable_tasks, require
from agentflow.accounts.roles import User
from agentflow.api import representations as show
from agentflow.api.shapes import Body, Paging
from agentflow.engine.commands.start import start_once
from agentflow.machine.values import Data, storable_text
from agentflow.records import models
from approvals.audience import unsatisfiable

router = Router()


class NewTask(Body):
    workflow: str
    input: Any
    thread_id: str | None = None
    budget: float | None = None


class TaskFilters(Paging):
    status: models.Status | None = None
    workflow: str = ""
    state: str = ""
    since: datetime | None = None
    # Only tasks with an effect that an operator should look at, or at a gate that nobody can satisfy.
    flagged: bool = False


@router.post("/tasks", response={200: Any, 201: Any})
def start_task(request: HttpRequest, body: NewTask) -> Status[Data]:
    user: User = request.user
    require(user, Right.START)
    task, created = start_once(
        body.workflow, body.input, thread_id=body.thread_id, by=user, budget=body.budget
    )
    return Status(201 if created else 200, show.task(task))


@router.get("/tasks")
def list_tasks(request: HttpRequest, filters: Query[TaskFilters]) -> Data:
    wanted: Data = {
        "status": filters.status,
        "workflow__name": storable_text(filters.workflow),
        "state": storable_text(filters.state),
        "created_at__gte": filters.since and filters.since.replace(tzinfo=filters.since.tzinfo or UTC),
    }
    tasks = (
        readable_tasks(request.user)
        .defer("base")
        .filter(**{key: value for key, value in wanted.items() if value})
    )
    if filters.flagged:
        contradicted = models.Effect.objects.exclude(flag="").values("task")
        tasks = tasks.filter(Q(pk__in=contradicted) | Q(pk__in=unsatisfiable().values("task")))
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
    return paging.page(readable_task(request.user, thread_id).spans.all(), "started_at", show.span)
