"""One command for many tasks."""

from typing import Any, Literal
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Query, Router, Status
from pydantic import ConfigDict, Field

from agentflow import engine
from agentflow.accounts.access import Right, require
from agentflow.api import representations as show
from agentflow.api.commands import Reason, operator
from agentflow.api.shapes import Body, Paging
from agentflow.console.filters import TaskFilter
from agentflow.machine.data.values import Data, storable_text
from agentflow.machine.errors import Invalid
from agentflow.records.models import ItemStatus, Task

router = Router()


class ExactFilter(TaskFilter):
    # A misspelt key must not widen a command to every task.
    model_config = ConfigDict(extra="forbid")


class NewBatch(Body):
    command: Literal["retry", "cancel", "compensate"]
    reason: str = ""
    thread_ids: list[str] | None = Field(None, max_length=engine.MAX_BATCH)
    filter: ExactFilter | None = Field(None, strict=False)
    dry_run: bool = False

    def tasks(self) -> QuerySet[Task]:
        if self.filter and self.thread_ids is None:
            return self.filter.apply(Task.objects.all())
        if self.filter or self.thread_ids is None:
            raise Invalid("Give either thread_ids or filter.")
        named = Task.objects.filter(thread_id__in=(wanted := set(map(storable_text, self.thread_ids))))
        if unknown := wanted - set(named.values_list("thread_id", flat=True)):
            raise Invalid(f"thread_ids: there is no task {min(unknown)[:200]!r}.")
        return named


class ItemPage(Paging):
    status: ItemStatus | None = None


@router.post("/batches", response={200: Any, 202: Any})
def new_batch(request: HttpRequest, body: NewBatch) -> Status[Data]:
    by = operator(request)
    with transaction.atomic():
        batch = engine.preview_batch(body.command, body.tasks(), by=by)
        if body.dry_run:
            return Status(200, show.batch(batch))
        return Status(202, show.batch(engine.start_batch(batch.pk, reason=body.reason, by=by)))


@router.post("/batches/{batch_id}/start", response={202: Any})
def start_batch(request: HttpRequest, batch_id: UUID, body: Reason) -> Status[Data]:
    return Status(202, show.batch(engine.start_batch(batch_id, reason=body.reason, by=operator(request))))


@router.get("/batches/{batch_id}")
def get_batch(request: HttpRequest, batch_id: UUID) -> Data:
    require(request.user, Right.READ_ALL)
    return show.batch(engine.find_batch(batch_id))


@router.get("/batches/{batch_id}/tasks")
def list_items(request: HttpRequest, batch_id: UUID, page: Query[ItemPage]) -> Data:
    require(request.user, Right.READ_ALL)
    items = engine.find_batch(batch_id).items.select_related("task").defer("task__base")
    return page.page(items.filter(status=page.status) if page.status else items, "id", show.batch_item)
