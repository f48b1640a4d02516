"""An operator's word that a task's flagged effects have been dealt with."""

from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser

from agentflow.engine.commands.command import commanded, require_status
from agentflow.machine.errors import Conflict
from agentflow.records.audit import actor_name
from agentflow.records.models import Task


def acknowledge(
    task: Task | UUID | str, *, reason: str, by: AbstractBaseUser | None = None, sequence: int | None = None
) -> Task:
    """The task then no longer needs a person. The audit log keeps what each flag said."""
    with commanded(task, reason, sequence) as update:
        require_status("acknowledge", update.task)
        flagged = [update.write.track(effect) for effect in update.task.effects.exclude(flag="")]
        if not flagged:
            raise Conflict("None of this task's effects is flagged.")
        for effect in flagged:
            update.audit(
                actor_name(by), "acknowledge", effect.name, key=effect.key, flag=effect.flag, comment=reason
            )
            effect.flag = ""
    return update.task
