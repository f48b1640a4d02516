"""Reading a request under its task's row lock, to change it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db import connection, transaction
from django.db.models import Subquery, UUIDField
from django.utils.translation import gettext as _

from agentflow.accounts.roles import User, groups_now
from agentflow.engine.extending import PreparedLock, TaskUpdate
from agentflow.machine.errors import NotFound
from agentflow.records.models import Task
from agentflow.records.prepared import Given, Prepared
from approvals.models import ApprovalRequest

_task_of_request = PreparedLock(
    lambda: Task.objects.filter(
        pk=Subquery(ApprovalRequest.objects.filter(pk=Given(1, UUIDField())).values("task"))
    )
)
_request_and_groups: Prepared[Any] = Prepared(
    lambda: ApprovalRequest.objects.filter(pk=Given(1, UUIDField())).annotate(
        groups_of_caller=groups_now(Given(2, get_user_model()._meta.pk))
    )
)


@contextmanager
def locked_request(
    approval_id: UUID | str, by: User = None
) -> Iterator[tuple[TaskUpdate, ApprovalRequest, list[str]]]:
    """Read once its task is locked, with the groups of `by`. What is assigned to it joins the write."""
    try:
        pk = UUID(str(approval_id))
    except ValueError:
        raise NotFound(_("There is no such request.")) from None
    with transaction.atomic():
        if (update := _task_of_request.first(pk)) is None:
            raise NotFound(_("There is no such request."))
        approval: Any = _request_and_groups.first(pk, by and by._meta.pk.get_db_prep_value(by.pk, connection))
        update.write.track(approval).task = update.task
        yield update, approval, approval.groups_of_caller
        update.commit()
