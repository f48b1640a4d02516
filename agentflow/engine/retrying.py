"""An operator's retry."""

from django.contrib.auth.base_user import AbstractBaseUser

from agentflow.engine.change import locked
from agentflow.machine import events
from agentflow.machine.errors import Conflict, Invalid
from agentflow.machine.events import Event
from agentflow.records.audit import actor_name
from agentflow.records.models import Status, Task


def retry(
    task: Task | str, *, reason: str, by: AbstractBaseUser | None = None, sequence: int | None = None
) -> Task:
    """Resume a failed task at the step that failed."""
    if not reason.strip():
        raise Invalid("Give a reason. It goes in the audit log.")
    with locked(task) as change:
        change.expect_sequence(sequence)
        if change.task.status != Status.FAILED or not change.task.recoverable:
            raise Conflict(
                f"Only a recoverable failed task can be retried, and this one is {change.task.status}."
            )
        change.apply(Event(events.RETRY, by=actor_name(by), comment=reason))
    return change.task
