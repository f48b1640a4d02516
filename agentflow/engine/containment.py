"""One task that the engine cannot advance must not hold up those behind it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, transaction

from agentflow.engine import ledger
from agentflow.engine.attempt import Ending
from agentflow.engine.change import Change, locked
from agentflow.machine.events import ERROR, Event
from agentflow.machine.snapshot import RESUMABLE
from agentflow.records.audit import SYSTEM
from agentflow.records.models import EffectStatus

RETRY_SECONDS = 60

logger = logging.getLogger(__name__)


@contextmanager
def contained(change: Change, ending: Ending | None = None) -> Iterator[None]:
    """With the task locked. An unforeseen error undoes the block and fails the task, saying why."""
    try:
        with transaction.atomic():
            yield
    except (OperationalError, InterfaceError):
        raise
    except Exception as error:
        logger.exception(
            "The engine could not advance this task.", extra={"thread_id": change.task.thread_id}
        )
        with locked(change.task) as fresh:
            _fail(fresh, fresh.vault.scrub_message(f"{type(error).__name__}: {error}"), ending)


def _fail(change: Change, reason: str, ending: Ending | None) -> None:
    task, effect = change.task, change.effect
    if effect and effect.status == EffectStatus.STARTED:
        if effect.kind == "database":
            ledger.rule_out(change, effect)  # Its writes went with the block.
        elif ending and ending.happened:
            ledger.succeed(
                change, effect, Ending(failure=Event(ERROR, error_message=reason), unstorable=True)
            )
        else:
            ledger.doubt(change, effect)
    if task.goal:
        # There is no failed status on the way to cancelled or compensated, so it says why and waits.
        change.explain("engine_error", reason)
        change.audit(SYSTEM, "engine_error", task.status)
        task.effect_id = None
        change.queue(RETRY_SECONDS)
    elif change.snapshot.next in RESUMABLE:
        change.halt("engine_error", reason)
