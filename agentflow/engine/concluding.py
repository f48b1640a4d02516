"""Recording how an attempt ended, whether in time or after the engine had given up on it."""

from agentflow.engine import ledger, settling
from agentflow.engine.attempt import Attempt, Ending
from agentflow.engine.change import Change
from agentflow.machine import events
from agentflow.machine.actions import registry
from agentflow.machine.events import Event
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Effect, EffectStatus


def conclude(change: Change, ending: Ending) -> None:
    """For the attempt that holds the task's lease."""
    _account(change, ending)
    effect, name = change.effect, change.task.action
    if effect and effect.status == EffectStatus.UNKNOWN:
        settling.answer(change, effect, ending)
    elif effect and ending.happened:
        ledger.succeed(change, effect, ending)
        settling.proceed(change, effect)
    elif ending.outcome:
        change.task.spent += registry[name].cost
        settling.deliver(change, name, ending.outcome)
    else:
        assert ending.failure is not None
        if effect:
            _record_failure(change, effect, ending, ending.failure)
        else:
            change.apply(ending.failure, action=name)


def give_up(change: Change, error_type: str, message: str) -> None:
    """Fence the attempt in flight, without knowing what it has done or will do."""
    if change.task.lease_token:
        change.trace_id = change.task.lease_token
    conclude(
        change,
        Ending(failure=Event(events.TIMEOUT, error_type=error_type, error_message=message), returned=False),
    )


def conclude_late(change: Change, attempt: Attempt, ending: Ending) -> None:
    """For an attempt that has lost its lease. Only what it says about the outside world still matters."""
    _account(change, ending)
    result = "succeeded" if ending.happened else "failed"
    change.audit(
        SYSTEM, f"late_{attempt.purpose}", result, action=attempt.action.name, attempt=attempt.number
    )
    if attempt.effect_id is None or attempt.in_transaction:
        return
    effect = change.effect_by_id(attempt.effect_id)
    if ending.happened:
        _late_success(change, effect, attempt, ending)
    elif attempt.purpose != "check" and str(attempt.number) in effect.doubts:
        ledger.note_ending(change, effect, attempt.number, ending)
        if effect.status == EffectStatus.UNKNOWN and not effect.doubts:
            ledger.rule_out(change, effect, settled_by="late result")
            settling.proceed(change, effect)
        elif change.task.effect_id == effect.pk and change.task.due_at:
            change.task.due_at = change.clock.now()


def _account(change: Change, ending: Ending) -> None:
    change.write.add(*ending.spans)
    change.task.spent += ending.spent


def _record_failure(change: Change, effect: Effect, ending: Ending, failure: Event) -> None:
    ledger.note_ending(change, effect, effect.attempts, ending)
    if effect.doubts:
        ledger.doubt(change, effect)
    else:
        ledger.rule_out(change, effect)
    if effect.doubts and effect.kind == "external":
        effect.failure = failure.to_json()
        change.queue()
    else:
        change.apply(failure, action=effect.action)


def _late_success(change: Change, effect: Effect, attempt: Attempt, ending: Ending) -> None:
    # An attempt leaves `doubts` when it is ruled out, and all of them do when the effect is done.
    in_doubt = str(attempt.number) in effect.doubts
    superseded = effect.attempts > attempt.number and effect.kind == "external"
    if not in_doubt and (superseded or effect.status == EffectStatus.NOT_PERFORMED):
        effect.flag = f"Attempt {attempt.number} succeeded after it had been settled as not performed."
        change.audit(SYSTEM, "contradiction", effect.status, action=effect.action, key=effect.key)
    if effect.status in (EffectStatus.UNKNOWN, EffectStatus.NOT_PERFORMED):
        ledger.succeed(change, effect, ending, settled_by="late result")
        settling.proceed(change, effect)
    elif effect.status == EffectStatus.STARTED and not in_doubt:
        # Whatever the attempt in flight says of itself, the effect can no longer be ruled out by it.
        effect.doubts = effect.doubts | {str(attempt.number): {"returned": change.clock.now().isoformat()}}
