"""An operator's word that a task's flagged effects have been dealt with."""

from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser

from agentflow.engine.commands.command import commanded, require_moment
from agentflow.machine.errors import Conflict
from agentflow.records.audit import actor_name
from agentflow.records.models import Task


def acknowledge(
    task: Task | UUID | str, *, reason: str, by: AbstractBaseUser | None = None, sequence: int | None = None
) -> Task:
    """The task then no longer needs a person. The audit log keeps what each flag said."""
    with commanded(task, reason, sequence) as change:
        require_moment("acknowledge", change.task)
        flagged = [change.write.track(effect) for effect in change.task.effects.exclude(flag="")]
        if not flagged:
            raise Conflict("None of this task's effects is flagged.")
        for effect in flagged:
            change.audit(
                actor_name(by), "acknowledge", effect.name, key=effect.key, flag=effect.flag, comment=reason
            )
            effect.flag = ""
    return change.task
