"""Cancelling a task, and compensating one."""

from django.contrib.auth.base_user import AbstractBaseUser

from agentflow.engine import ledger, winding
from agentflow.engine.change import Change
from agentflow.engine.commands.command import commanded, wrong_moment
from agentflow.machine import transition
from agentflow.machine.snapshot import Next
from agentflow.records.audit import actor_name
from agentflow.records.models import Goal, Status, Task

COMPENSABLE = (Status.FAILED, Status.COMPLETED, Status.CANCELLED, Status.COMPENSATION_FAILED)


def cancel(
    task: Task | str, *, reason: str, by: AbstractBaseUser | None = None, sequence: int | None = None
) -> Task:
    """Start nothing new. The task is `cancelled` once no effect of its is in flight or unknown."""
    with commanded(task, reason, sequence) as change:
        if change.task.ended_at or change.task.goal:
            raise wrong_moment(change.task, "Only a task that could still go on can be cancelled")
        change.task.goal = Goal.CANCEL
        _stop(change, Next.CANCELLED, "cancel", f"Cancelled by {actor_name(by)}", actor_name(by), reason)
        effect = change.effect
        if effect and effect.kind == "database":
            ledger.rule_out(change, effect)  # Without its lease, it cannot commit.
        if effect is None or effect.kind == "database":
            winding.go_on(change)
    return change.task


def compensate(
    task: Task | str, *, reason: str, by: AbstractBaseUser | None = None, sequence: int | None = None
) -> Task:
    """Undo the task's effects, newest first. It can never be retried afterwards."""
    with commanded(task, reason, sequence) as change:
        if change.task.status not in COMPENSABLE:
            raise wrong_moment(change.task, "Only a failed, completed or cancelled task can be compensated")
        _stop(change, Next.COMPENSATE, "compensate", f"Asked for by {actor_name(by)}", actor_name(by), reason)
    return change.task


def _stop(change: Change, ending: Next, command: str, words: str, actor: str, reason: str) -> None:
    change.move(
        transition.stop(change.snapshot, ending, command, f"{words}: {reason}"),
        command,
        actor,
        comment=reason,
    )
