"""One call to an action or its check, and how it ended."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal
from uuid import UUID, uuid4

from django.conf import settings

from agentflow.engine.change import Change
from agentflow.engine.clock import Clock
from agentflow.machine.actions import AnyAction
from agentflow.machine.events import Event
from agentflow.machine.step import Outcome
from agentflow.machine.values import Data
from agentflow.records.models import Effect, Span

Purpose = Literal["action", "check"]

# A dead worker's tasks wait this long. A pause as long as this makes a live one lose its attempt.
DEFAULT_LEASE_SECONDS = 15.0


def lease_seconds() -> float:
    return float(getattr(settings, "AGENTFLOW_LEASE_SECONDS", DEFAULT_LEASE_SECONDS))


@dataclass(frozen=True)
class Attempt:
    purpose: Purpose
    action: AnyAction
    arguments: Data
    key: str
    number: int
    task_id: UUID
    thread_id: str
    effect_id: UUID | None
    # The lease's token, and the trace id of whatever comes of this attempt.
    token: UUID
    clock: Clock

    @property
    def in_transaction(self) -> bool:
        return self.purpose == "action" and self.action.effect == "database"


@dataclass
class Ending:
    """With neither an outcome nor a failure, a check has found nothing."""

    outcome: Outcome | None = None
    failure: Event | None = None
    # The function returned normally, with something that cannot be stored. `failure` says why.
    unstorable: bool = False
    not_performed: bool = False
    # False when the engine gave up on the attempt, which may be running still.
    returned: bool = True
    began: datetime | None = None
    spent: Decimal = Decimal(0)
    spans: list[Span] = field(default_factory=list)

    @property
    def happened(self) -> bool:
        return self.outcome is not None or self.unstorable


def lease(
    change: Change, purpose: Purpose, action: AnyAction, arguments: Data, key: str, effect: Effect | None
) -> Attempt:
    task, token = change.task, uuid4()
    change.release()
    task.lease_token, task.lease_until = token, change.clock.after(lease_seconds())
    task.effect_id = effect.pk if effect else None
    number = effect.attempts if effect else task.attempt
    return Attempt(
        purpose, action, arguments, key, number, task.pk, task.thread_id, task.effect_id, token, change.clock
    )
