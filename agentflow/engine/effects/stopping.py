"""A task on its way to being cancelled or compensated. Whatever is unknown is settled first."""

from agentflow.engine.effects import ledger
from agentflow.engine.state.update import TaskUpdate
from agentflow.machine.runtime.transition import backoff
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Effect, EffectStatus, Goal


def go_on(update: TaskUpdate, after: Effect | None = None) -> None:
    """Nothing is in flight any more. `after` is the effect that last was."""
    task, table = update.task, update.program.table
    task.effect_id, task.action = None, ""
    update.explain(update.snapshot.cause, update.snapshot.reason)
    undo_failed = after is not None and after.undoes_id is not None and after.status != EffectStatus.DONE
    if not undo_failed:
        task.attempt = 0
    update.queue(backoff(table, task.attempt) if 0 < task.attempt <= table.max_retries else 0)
    if task.goal == Goal.CANCEL and not first_unknown(update) and not task.child_count:
        finish_cancel(update)


def finish_cancel(update: TaskUpdate) -> None:
    task = update.task
    update.release()
    task.cancel()
    task.ended_at = update.clock.now()
    update.audit(SYSTEM, "end", task.status)


def first_unknown(update: TaskUpdate) -> Effect | None:
    """Compensation settles an unknown undo in its turn. A cancel must do it here."""
    unknown = ledger.effects(update, status=EffectStatus.UNKNOWN)
    return next((e for e in unknown if not e.undoes_id or update.task.goal == Goal.CANCEL), None)
