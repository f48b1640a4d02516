"""One task that the engine cannot advance must not hold up those behind it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import QuerySet

from agentflow.engine.effects import ledger, limits
from agentflow.engine.effects.attempt import AttemptResult
from agentflow.engine.state.locking import lock_first
from agentflow.engine.state.update import TaskUpdate
from agentflow.machine.events import ERROR, Event
from agentflow.machine.runtime.snapshot import RESUMABLE
from agentflow.records.audit import SYSTEM
from agentflow.records.models import EffectStatus, Task
from agentflow.records.outages import is_outage

RETRY_SECONDS = 60

logger = logging.getLogger(__name__)


@contextmanager
def failing_on_error(update: TaskUpdate, result: AttemptResult | None = None) -> Iterator[None]:
    """With the task locked. An unforeseen error undoes the block and fails the task, saying why."""
    try:
        with transaction.atomic():
            yield
            update.commit()
    except Exception as error:
        if is_outage(error):
            raise
        update.write.start_over()
        record_error(Task.objects.filter(pk=update.task.pk), error, result)


@transaction.atomic
def record_error(task: QuerySet[Task], error: Exception, result: AttemptResult | None = None) -> None:
    """`result` is that of the attempt which holds the task's lease, if it has ended."""
    update = lock_first(task)
    about = {"thread_id": update.task.thread_id} if update else {}
    logger.error("The engine could not advance this task.", exc_info=error, extra=about)
    if update:
        if result and update.task.lease_token:
            limits.release(update, update.task.lease_token)
        _fail(update, update.secrets.scrub_message(f"{type(error).__name__}: {error}"), result)
        update.commit()


def _fail(update: TaskUpdate, reason: str, result: AttemptResult | None) -> None:
    task, effect = update.task, update.effect
    if effect and effect.status == EffectStatus.STARTED:
        if effect.kind == "database":
            ledger.rule_out(update, effect)  # Its writes went with the block.
        elif result and result.happened:
            ledger.succeed(
                update, effect, AttemptResult(failure=Event(ERROR, error_message=reason), unstorable=True)
            )
        else:
            ledger.doubt(update, effect)
    if task.goal:
        # There is no failed status on the way to cancelled or compensated, so it says why and waits.
        update.explain("engine_error", reason)
        update.audit(SYSTEM, "engine_error", task.status)
        task.effect_id = None
        update.queue(RETRY_SECONDS)
    elif update.snapshot.next in RESUMABLE:
        update.halt("engine_error", reason)
