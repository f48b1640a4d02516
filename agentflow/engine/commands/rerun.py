"""Running a terminal task again, as a new thread."""

from typing import Any

from django.contrib.auth.base_user import AbstractBaseUser

from agentflow.engine.commands.command import commanded, require_moment
from agentflow.engine.commands.start import start_once
from agentflow.engine.vault import SecretUnavailable
from agentflow.machine.errors import Conflict
from agentflow.records.audit import actor_name
from agentflow.records.models import STANDING, Task


def rerun(
    task: Task | str,
    *,
    reason: str,
    input: Any = None,
    repeat_effects: bool = False,
    by: AbstractBaseUser | None = None,
    sequence: int | None = None,
) -> Task:
    """The new task, on the workflow's current version, with the same requester, budget and input."""
    with commanded(task, reason, sequence) as change:
        old = change.task
        require_moment("rerun", old)
        if not repeat_effects:
            _refuse_to_repeat(old)
        try:
            given = change.vault.reveal(change.history[0].context) if input is None else input
        except SecretUnavailable as error:
            raise Conflict(
                f"The task cannot be run again on its old input, so give a new one. {error}"
            ) from None
        new, _ = start_once(
            old.workflow.name,
            given,
            thread_id=None,
            by=by,
            budget=old.budget,
            rerun_of=old,
            is_new_input=input is not None,
        )
        change.audit(
            actor_name(by), "rerun", new.thread_id, comment=reason, repeat_effects=repeat_effects or None
        )
    return new


def _refuse_to_repeat(task: Task) -> None:
    """Earlier reruns count too, so that pressing the button twice repeats nothing."""
    standing = task.effects.filter(status__in=STANDING, undoes=None).values_list("action", flat=True)
    if names := ", ".join(sorted(set(standing))):
        remedy = "Compensate it first, or set repeat_effects."
        raise Conflict(f"Effects of {task.thread_id} still stand, and would be repeated: {names}. {remedy}")
    for later in task.reruns.all():
        if not later.is_terminal:
            raise Conflict(f"The task is already being run again, as {later.thread_id}.")
        _refuse_to_repeat(later)
