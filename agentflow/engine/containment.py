"""One task that the engine cannot advance must not hold up those behind it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError, transaction

from agentflow.engine import ledger
from agentflow.engine.attempt import Ending
from agentflow.engine.change import Change, locked
from agentflow.machine.snapshot import RESUMABLE
from agentflow.records.models import EffectStatus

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
        logger.exception("%s: the engine could not advance this task.", change.task.thread_id)
        with locked(change.task) as fresh:
            _fail(fresh, f"{type(error).__name__}: {error}", ending)


def _fail(change: Change, reason: str, ending: Ending | None) -> None:
    effect = change.effect
    if effect and effect.status == EffectStatus.STARTED:
        if effect.kind == "database":
            # Its writes went with the block or, had they committed, it would not be `started`.
            ledger.rule_out(change, effect)
        elif ending and ending.happened:
            ledger.succeed(change, effect, ending)
        else:
            ledger.doubt(change, effect)
    if change.snapshot.next in RESUMABLE and not change.task.ended_at:
        change.halt("engine_error", reason)
