"""Holding back one action in every task, while its provider is down."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import transaction

from agentflow.engine.commands.command import require_reason
from agentflow.engine.waking import wake_workers
from agentflow.machine.actions import registry
from agentflow.machine.errors import NotFound, did_you_mean
from agentflow.machine.values import storable_text
from agentflow.records import audit
from agentflow.records.models import Pause, Worker


@transaction.atomic
def pause(action: str, *, reason: str, by: AbstractBaseUser | None = None) -> None:
    """Attempts in flight finish. Tasks then stay queued at the action, and spend no retries."""
    require_reason(reason)
    _require_known(action)
    details = {"by": audit.actor_name(by), "reason": storable_text(reason)}
    if Pause.objects.get_or_create(action=action, defaults=details)[1]:
        audit.record_system(by, "pause", action, comment=reason)


@transaction.atomic
def resume(action: str, *, reason: str, by: AbstractBaseUser | None = None) -> None:
    require_reason(reason)
    _require_known(action)
    if Pause.objects.filter(action=action).delete()[0]:
        audit.record_system(by, "resume", action, comment=reason)
        transaction.on_commit(wake_workers)


def known_actions() -> set[str]:
    """Those of this process and of running workers, and any that is paused."""
    paused = Pause.objects.values_list("action", flat=True)
    return {*registry, *paused}.union(*(worker.actions for worker in Worker.objects.alive()))


def _require_known(action: str) -> None:
    if action not in (known := known_actions()):
        raise NotFound(f"There is no action {action[:100]!r}.{did_you_mean(action, known)}")
