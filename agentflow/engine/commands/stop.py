"""Cancelling a task, and compensating one."""

from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser

from agentflow.engine import ledger, winding
from agentflow.engine.change import Change
from agentflow.engine.commands.command import commanded, require_moment
from agentflow.machine import transition
from agentflow.machine.actions import registry
from agentflow.machine.snapshot import Next
from agentflow.records.audit import actor_name
from agentflow.records.models import STANDING, Effect, EffectStatus, Goal, Task


def cancel(
    task: Task | UUID | str, *, reason: str, by: AbstractBaseUser | None = None, sequence: int | None = None
) -> Task:
    """Start nothing new. The task is `cancelled` once no effect of its is in flight or unknown."""
    with commanded(task, reason, sequence) as change:
        require_moment("cancel", change.task)
        change.task.goal = Goal.CANCEL
        _stop(change, Next.CANCELLED, "cancel", f"Cancelled by {actor_name(by)}", actor_name(by), reason)
        effect = change.effect
        if effect and effect.kind == "database":
            ledger.rule_out(change, effect)  # Without its lease, it cannot commit.
        if effect is None or effect.kind == "database":
            winding.go_on(change)
    return change.task


def compensate(
    task: Task | UUID | str, *, reason: str, by: AbstractBaseUser | None = None, sequence: int | None = None
) -> Task:
    """Undo the task's effects, newest first. It can never be retried afterwards."""
    with commanded(task, reason, sequence) as change:
        require_moment("compensate", change.task)
        _stop(change, Next.COMPENSATE, "compensate", f"Asked for by {actor_name(by)}", actor_name(by), reason)
    return change.task


def preview_compensation(task: Task) -> list[tuple[Effect, str]]:
    """The effects that stand, in the order in which compensation meets them: "settle", "undo" or "leave".

    An unknown one is listed twice, since it is undone in its turn if it proves to have happened.
    """
    standing = list(
        task.effects.filter(status__in=STANDING, undoes=None)
        .defer("arguments", "result")
        .order_by("position")
    )
    unsettled = (EffectStatus.STARTED, EffectStatus.UNKNOWN)
    return [
        *((effect, "settle") for effect in standing if effect.status in unsettled),
        *(
            (effect, "undo" if task.program.described(effect.action, registry)["has_undo"] else "leave")
            for effect in reversed(standing)
        ),
    ]


def _stop(change: Change, ending: Next, command: str, words: str, actor: str, reason: str) -> None:
    change.move(
        transition.stop(change.snapshot, ending, command, f"{words}: {reason}"),
        command,
        actor,
        comment=reason,
    )
