"""What an operator's commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import UUID

from agentflow.engine.change import Change, locked
from agentflow.machine.errors import Conflict, Invalid, TooLarge
from agentflow.records.models import Task

MAX_REASON = 2000


def require_reason(reason: str) -> None:
    if not reason.strip():
        raise Invalid("Give a reason. It goes in the audit log.")
    if len(reason) > MAX_REASON:
        raise TooLarge(f"The reason has {len(reason):,} characters, and the limit is {MAX_REASON:,}.")


@contextmanager
def commanded(task: Task | UUID | str, reason: str, sequence: int | None) -> Iterator[Change]:
    """`sequence` is the checkpoint that the caller saw, if it says."""
    require_reason(reason)
    with locked(task) as change:
        change.expect_sequence(sequence)
        yield change


def wrong_moment(task: Task, rule: str) -> Conflict:
    status = task.get_status_display().lower()
    if task.status == "failed":
        status += ", and recoverable" if task.recoverable else " for good"
    elif task.goal and not task.is_terminal:
        status = f"on its way to being {'cancelled' if task.goal == 'cancel' else 'compensated'}"
    return Conflict(f"{rule}, and this one is {status}.")
