"""Winding a task down: settle whatever is unknown, and then cancel it or undo its effects."""

from decimal import Decimal

from agentflow.engine import ledger
from agentflow.engine.attempt import Attempt
from agentflow.engine.change import Change
from agentflow.machine.actions import AnyAction, registry
from agentflow.machine.transition import backoff
from agentflow.records.audit import SYSTEM
from agentflow.records.encryption import SecretUnavailable
from agentflow.records.models import Choice, Effect, EffectStatus, Goal

LEFT_STANDING = (
    "Its task was compensated, but it has no undo, so it still stands. Undo it by hand, or accept it."
)


def go_on(change: Change, after: Effect | None = None) -> None:
    """Nothing is in flight any more. `after` is the effect that last was."""
    task, table = change.task, change.program.table
    task.effect_id, task.action = None, ""
    change.explain(change.snapshot.cause, change.snapshot.reason)
    undo_failed = after is not None and after.undoes_id is not None and after.status != EffectStatus.DONE
    if not undo_failed:
        task.attempt = 0
    change.queue(backoff(table, task.attempt) if 0 < task.attempt <= table.max_retries else 0)
    if task.goal == Goal.CANCEL and not _first_unknown(change) and not task.child_count:
        _cancelled(change)


def _cancelled(change: Change) -> None:
    task = change.task
    change.release()
    task.cancel()
    task.ended_at = change.clock.now()
    change.audit(SYSTEM, "end", task.status)


def step(change: Change, worker_id: int) -> Attempt | None:
    from agentflow.engine import children, descent  # They give commands, which wind tasks down in turn.

    task = change.task
    have_ended = descent.cancel_children(task)
    if unknown := _first_unknown(change):
        task.effect_id, task.action = unknown.pk, unknown.action
        return None
    if not have_ended:
        _wait_for_children(change)
        return None
    if task.child_count:
        children.count_spending(change)
    if task.goal == Goal.CANCEL:
        _cancelled(change)
        return None
    original = ledger.newest_to_undo(change)
    if (position := descent.newest_standing(task)) >= (original.position if original else 0):
        if failed := descent.compensate_children(change, position):
            task.fail_compensation()
            _end(
                change,
                "undo_failed",
                f"Its child {failed.thread_id} could not be compensated. {failed.reason}",
            )
        else:
            _wait_for_children(change)
    elif original is None:
        _finish(change, [e for e in ledger.effects(change, undoes_id=None) if e.status in ledger.HAPPENED])
    elif task.action != original.action:
        task.action = original.action  # For a worker that has it, and not while it is paused.
    elif not registry[original.action].undoer:
        original.choice, original.flag, task.action = Choice.LEAVE, LEFT_STANDING, ""
    else:
        return _undo(change, registry[original.action], original, worker_id)
    return None


def _wait_for_children(change: Change) -> None:
    """The sweep queues it again when one of them ends."""
    change.release()
    change.task.action = ""
    if change.task.goal == Goal.COMPENSATE:
        change.task.compensate()


def _first_unknown(change: Change) -> Effect | None:
    return next(iter(ledger.effects(change, status=EffectStatus.UNKNOWN, undoes_id=None)), None)


def _undo(change: Change, action: AnyAction, original: Effect, worker_id: int) -> Attempt | None:
    task = change.task
    undo = next(iter(ledger.effects(change, undoes_id=original.pk)), None)
    if undo is None:
        undo = ledger.draft(change, action, original.arguments, original.run, -1 - original.generation)
        undo.undoes_id, undo.kind, undo.cost = original.pk, original.kind, Decimal(0)
    if undo.status == EffectStatus.UNKNOWN and not ledger.is_remembered(change, undo, action):
        task.effect_id = undo.pk
    elif task.attempt > change.program.table.max_retries:
        failure = undo.failure or {}
        _fail(
            change,
            original,
            ": ".join(filter(None, (failure.get("error_type"), failure.get("error_message")))),
        )
    else:
        try:
            attempt = ledger.start(change, action, undo, worker_id)
        except SecretUnavailable as error:
            _fail(change, original, str(error))
        else:
            task.compensate()
            return attempt
    return None


def _fail(change: Change, original: Effect, why: str) -> None:
    """Older effects are left alone, since undoing them may rely on this one being undone."""
    ledger.fail_undo(change, original)
    change.task.fail_compensation()
    _end(change, "undo_failed", f"{original.action} could not be undone. {why}".strip())


def _finish(change: Change, standing: list[Effect]) -> None:
    names = ", ".join(dict.fromkeys(effect.action for effect in standing))
    if change.task.child_count:
        kept = Effect.objects.filter(task__parent=change.task, choice=Choice.LEAVE).values_list(
            "action", flat=True
        )
        names = ", ".join(dict.fromkeys([*(effect.action for effect in standing), *kept]))
    left = f"Still standing, with no undo: {names}." if names else "Nothing that it did still stands."
    change.task.finish_compensation()
    _end(change, "compensated", left, standing=[effect.key for effect in standing])


def _end(change: Change, cause: str, reason: str, **detail: object) -> None:
    change.release()
    change.task.action = ""
    change.explain(cause, reason)
    change.audit(SYSTEM, "end", change.task.status, **detail)
