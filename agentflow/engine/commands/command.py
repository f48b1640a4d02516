"""What an operator's commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import UUID

from agentflow.engine.change import Change, locked
from agentflow.machine.errors import Conflict, Invalid, TooLarge
from agentflow.records.models import Status, Task

MAX_REASON = 2000

_COMPENSABLE = (Status.FAILED, Status.COMPLETED, Status.CANCELLED, Status.COMPENSATION_FAILED)


def _could_go_on(task: Task) -> bool:
    return not (task.ended_at or task.goal)


# When each command may be given. Buttons and previews ask here too.
_MOMENTS: dict[str, tuple[Callable[[Task], bool], str]] = {
    "retry": (lambda task: task.recoverable, "Only a recoverable failed task can be retried"),
    "cancel": (_could_go_on, "Only a task that could still go on can be cancelled"),
    "compensate": (
        lambda task: task.status in _COMPENSABLE,
        "Only a failed, completed or cancelled task can be compensated",
    ),
    "rerun": (lambda task: task.is_terminal, "Only a task that has ended for good can be run again"),
    "acknowledge": (lambda task: task.is_terminal, "Only the flags of a task that has ended can be cleared"),
    "event": (_could_go_on, "Only a task that could still go on takes events"),
}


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


def require_moment(command: str, task: Task) -> None:
    if why := why_not(command, task):
        raise Conflict(why)


def why_not(command: str, task: Task) -> str:
    """Nothing, if the task's status allows the command."""
    allows, rule = _MOMENTS[command]
    if task.pruned_at and allows(task):
        return "This task has been pruned, so its input and effects are no longer known."
    if allows(task):
        return ""
    status = task.get_status_display().lower()
    if task.status == "failed":
        status += ", and recoverable" if task.recoverable else " for good"
    elif task.goal and not task.is_terminal:
        status = f"on its way to being {'cancelled' if task.goal == 'cancel' else 'compensated'}"
    return f"{rule}, and this one is {status}."
