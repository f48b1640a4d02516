"""Recording how an attempt ended, whether in time or after the engine had given up on it."""

import logging
from dataclasses import replace
from uuid import UUID

from agentflow.engine import ledger, settling, winding
from agentflow.engine.attempt import Attempt, Ending
from agentflow.engine.change import Change
from agentflow.machine import events
from agentflow.machine.actions import registry
from agentflow.machine.events import Event
from agentflow.machine.step import Outcome
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Effect, EffectStatus

logger = logging.getLogger(__name__)


def conclude(change: Change, ending: Ending) -> None:
    """For the attempt that holds the task's lease."""
    effect, name, token = change.effect, change.task.action, change.task.lease_token
    assert token is not None
    ending = _take_in(change, token, ending)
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
            ledger.note_ending(change, effect, token, ending)
            _record_failure(change, effect, ending.failure)
        else:
            change.apply(ending.failure, action=name)


def give_up(change: Change, error_type: str, message: str) -> None:
    """Fence the attempt in flight, without knowing what it has done or will do."""
    failure = Event(events.TIMEOUT, error_type=error_type, error_message=message)
    conclude(change, Ending(failure=failure, returned=False))


def conclude_late(change: Change, attempt: Attempt, ending: Ending) -> None:
    """For an attempt that has lost its lease. Only what it says about the outside world still matters."""
    ending = _take_in(change, attempt.token, ending)
    result = "succeeded" if ending.happened else "failed" if ending.failure else "found nothing"
    change.audit(
        SYSTEM, f"late_{attempt.purpose}", result, action=attempt.action.name, attempt=attempt.number
    )
    if attempt.effect_id is None or attempt.in_transaction:
        return
    effect = change.effect_by_id(attempt.effect_id)
    if ending.happened:
        _late_success(change, effect, attempt, ending)
    elif str(attempt.token) in effect.doubts:
        ledger.note_ending(change, effect, attempt.token, ending)
        if effect.status == EffectStatus.UNKNOWN and not effect.doubts:
            ledger.rule_out(change, effect, settled_by="late result")
            settling.proceed(change, effect)
        elif change.task.effect_id == effect.pk and change.task.due_at:
            change.task.due_at = change.clock.now()
    elif ending.not_performed and not attempt.is_check and effect.attempts == 1 and effect.result is not None:
        _contradict(
            change, effect, "It was settled as having happened, and then reported that it did nothing."
        )


def withdraw(change: Change, attempt: Attempt) -> None:
    """For an attempt that was never made, because nobody could tell whether its intent had committed."""
    message = "The database connection was lost before the call."
    ending = Ending(failure=Event(events.TIMEOUT, error_type=events.WORKER_LOST, error_message=message))
    ending.not_performed = True
    if change.task.lease_token == attempt.token:
        conclude(change, ending)
    elif any(str(attempt.token) in effect.doubts for effect in ledger.effects(change, id=attempt.effect_id)):
        conclude_late(change, attempt, ending)


def _take_in(change: Change, token: UUID, ending: Ending) -> Ending:
    """Account for the attempt, and return its ending with no secret left in it."""
    vault, outcome, failure = change.vault, ending.outcome, ending.failure
    for secret in ending.secrets:
        vault.keep(secret)
    if outcome:
        outcome = Outcome(outcome.event, vault.scrub(vault.seal(outcome.data)))
    if failure:
        failure = replace(failure, error_message=vault.scrub_message(failure.error_message))
    for span in ending.spans:
        span.name, span.attributes = vault.scrub_message(span.name, 200), vault.redact(span.attributes)
    change.write.add(*ending.spans)
    change.trace_id = token
    change.task.spent += ending.spent
    return replace(ending, outcome=outcome, failure=failure)


def _record_failure(change: Change, effect: Effect, failure: Event) -> None:
    if effect.doubts:
        ledger.doubt(change, effect)
    else:
        ledger.rule_out(change, effect)
    must_settle = bool(effect.doubts) and effect.kind == "external"
    if must_settle or change.task.goal:
        effect.failure = failure.to_json()
    if must_settle:
        change.queue()
    elif change.task.goal:
        winding.go_on(change, effect)
    else:
        change.apply(failure, action=effect.action)


def _late_success(change: Change, effect: Effect, attempt: Attempt, ending: Ending) -> None:
    # An attempt leaves `doubts` when it is ruled out, and all of them do when the effect is done.
    in_doubt = str(attempt.token) in effect.doubts
    # What a late check has found may be the work of the later attempt.
    superseded = effect.attempts > attempt.number and effect.kind == "external" and not attempt.is_check
    if not in_doubt and (superseded or effect.status == EffectStatus.NOT_PERFORMED):
        _contradict(
            change, effect, f"Attempt {attempt.number} succeeded after it was settled as not performed."
        )
    if effect.status in (EffectStatus.UNKNOWN, EffectStatus.NOT_PERFORMED):
        ledger.succeed(change, effect, ending, settled_by="late result")
        settling.proceed(change, effect)
    elif effect.status == EffectStatus.STARTED:
        # Whatever the attempt now in flight says of itself, that can no longer rule the effect out.
        ledger.note_ending(change, effect, attempt.token, ending)


def _contradict(change: Change, effect: Effect, flag: str) -> None:
    effect.flag = flag
    change.audit(SYSTEM, "contradiction", effect.status, action=effect.name, key=effect.key)
    logger.warning("%s needs an operator. %s", effect.name, flag, extra={"thread_id": change.task.thread_id})
