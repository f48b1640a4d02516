"""Finding out whether an effect happened, and telling the table once that is known."""

from datetime import datetime, timedelta
from typing import Any

from agentflow.engine import ledger, winding
from agentflow.engine.attempt import Attempt, Ending, lease
from agentflow.engine.change import Change
from agentflow.machine.actions import registry
from agentflow.machine.events import Event
from agentflow.machine.step import Outcome
from agentflow.machine.transition import IllegalEvent
from agentflow.records.audit import SYSTEM
from agentflow.records.encryption import SecretUnavailable
from agentflow.records.models import Effect, EffectStatus, Status, Worker

# The wait between checks doubles from the first to the longest.
FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0


def ask(change: Change, effect: Effect) -> Attempt | None:
    action = registry[effect.action]
    if not (action.undo_checker if effect.undoes_id else action.checker):
        _wait(change, effect, None, "It has no check, so an operator must find out and record it.")
        return None
    try:
        attempt = lease(change, "undo_check" if effect.undoes_id else "check", action, effect)
    except SecretUnavailable as error:
        _wait(change, effect, LONGEST_WAIT, f"Its check cannot run. {error}")
        return None
    if change.task.status == Status.QUEUED:
        change.task.run()
    effect.checks += 1
    return attempt


def answer(change: Change, effect: Effect, ending: Ending) -> None:
    """What came of a check."""
    wait = min(FIRST_WAIT * 2 ** min(effect.checks - 1, 20), LONGEST_WAIT)
    if ending.happened:
        ledger.succeed(change, effect, ending, settled_by="check")
        return proceed(change, effect)
    if ending.failure:
        return _wait(
            change, effect, wait, f"Its check failed and will be asked again: {ending.failure.error_message}"
        )
    quiet_since = _quiet_since(effect)
    if quiet_since is None:
        return _wait(change, effect, wait, "Its check finds nothing, but the attempt may still be running.")
    if (settle := registry[effect.action].settle) is None:
        why = "Its check finds nothing and goes on looking. With no `settle`, only a person can rule it out."
        return _wait(change, effect, wait, why)
    conclusive = quiet_since + timedelta(seconds=settle)
    # The provider looked at some moment during the check, so it is the check's start that counts.
    if ending.began and ending.began >= conclusive:
        ledger.rule_out(change, effect, settled_by="check")
        return proceed(change, effect)
    wait = min(wait, max((conclusive - change.clock.now()).total_seconds(), 0))
    return _wait(
        change, effect, wait, "Its check finds nothing yet, and the provider may be slow to show it."
    )


def proceed(change: Change, effect: Effect) -> None:
    """The effect is settled. If the task was waiting for that, it goes on."""
    if change.task.effect_id != effect.pk:
        return
    if change.task.goal:
        winding.go_on(change, effect)
    elif effect.status == EffectStatus.DONE:
        accept(change, effect)
    elif effect.failure:
        change.apply(Event(**effect.failure), action=effect.action)
    else:
        change.task.effect_id = None
        change.explain(change.snapshot.cause, change.snapshot.reason)
        change.queue()


def accept(change: Change, effect: Effect, **detail: Any) -> None:
    if outcome := ledger.outcome_of(effect):
        deliver(change, effect.action, outcome, **detail)
    else:
        change.halt("bad_result", f"{effect.action}: {effect.flag}")


def deliver(change: Change, action: str, outcome: Outcome, **detail: Any) -> None:
    try:
        change.apply(change.call.event_for(outcome), ran=action, **detail)
    except IllegalEvent:
        change.halt(
            "bad_result",
            f"{action} emitted {outcome.event!r}, which this version of the table does not know.",
        )


def _wait(change: Change, effect: Effect, seconds: float | None, why: str) -> None:
    task = change.task
    if task.status != Status.IN_DOUBT:
        change.audit(SYSTEM, "in_doubt", task.state, action=effect.name, key=effect.key)
    task.doubt()
    change.release()
    task.due_at = None if seconds is None else change.clock.after(seconds)
    failure = (
        f" ({effect.failure.get('error_message') or effect.failure['error_type']})" if effect.failure else ""
    )
    change.explain("in_doubt", f"{effect.name} may or may not have happened{failure}. {why}")


def _quiet_since(effect: Effect) -> datetime | None:
    """When the last attempt that may have happened was over. None if one may be running still."""
    doubts = effect.doubts.values()
    moments = [datetime.fromisoformat(doubt["returned"]) for doubt in doubts if "returned" in doubt]
    workers = {doubt["worker"] for doubt in doubts if "worker" in doubt}
    gone = [worker.gone_at for worker in Worker.objects.filter(pk__in=workers) if worker.gone_at]
    return max([effect.started_at, *moments, *gone]) if len(gone) == len(workers) else None
