"""What a worker does with a task that is due: reuse a result, refuse, or record an intent."""

from datetime import timedelta
from decimal import Decimal

from agentflow.engine import grants, ledger, settling
from agentflow.engine.attempt import Attempt, lease
from agentflow.engine.change import Change
from agentflow.machine import events
from agentflow.machine.actions import AnyAction, registry
from agentflow.machine.errors import Invalid
from agentflow.machine.events import Event
from agentflow.machine.expressions import ExpressionError
from agentflow.machine.snapshot import Next
from agentflow.machine.values import Data, storable_text
from agentflow.records.models import Effect, EffectStatus


def next_attempt(change: Change, worker_id: int) -> Attempt | None:
    """Take the task as far as it goes without calling anything. The attempt may run once that commits."""
    task = change.task
    while task.due_at and task.due_at <= change.clock.now() and (not task.action or task.action in registry):
        effect = change.effect
        if attempt := settling.ask(change, effect) if effect else _begin(change, worker_id):
            return attempt
    return None


def _begin(change: Change, worker_id: int) -> Attempt | None:
    try:
        action = registry[change.call.name()]
        arguments = change.call.arguments(action)
        run = change.snapshot.runs.get(action.name, 0) + 1
        earlier = ledger.latest(change, action.name, run)
        if earlier and earlier.status == EffectStatus.DONE:
            _reuse(change, earlier, action, arguments)
        elif earlier and earlier.status == EffectStatus.UNKNOWN:
            return _repeat(change, earlier, action, worker_id)
        else:
            return _start(change, action, _effect_for(change, action, arguments, run, earlier), worker_id)
    except grants.NotApproved as refusal:
        change.halt("approval_required", str(refusal))
    except ExpressionError as error:
        change.halt("guard_error", str(error))
    except Invalid as error:
        change.apply(
            Event(events.ERROR, error_type="InvalidArguments", error_message=storable_text(str(error)))
        )
    return None


def _reuse(change: Change, effect: Effect, action: AnyAction, arguments: Data) -> None:
    if difference := _difference(effect, action, arguments):
        change.halt("effect_conflict", f"{action.name} has already run, with another {difference}.")
    else:
        settling.accept(change, effect, reused=True)


def _repeat(change: Change, effect: Effect, action: AnyAction, worker_id: int) -> Attempt | None:
    """It may have happened, so it runs again only while the provider will recognise its key."""
    remembered = change.clock.now() < effect.started_at + timedelta(seconds=action.key_ttl)
    if effect.kind == action.effect == "idempotent" and remembered:
        return _start(change, action, effect, worker_id)
    change.task.effect_id = effect.pk
    return None


def _effect_for(
    change: Change, action: AnyAction, arguments: Data, run: int, earlier: Effect | None
) -> Effect:
    same = earlier and earlier.kind == action.effect and not _difference(earlier, action, arguments)
    if earlier and same and earlier.status == EffectStatus.NOT_PERFORMED:
        return earlier
    return ledger.draft(change, action, arguments, run, earlier.generation + 1 if earlier else 0)


def _start(change: Change, action: AnyAction, effect: Effect, worker_id: int) -> Attempt | None:
    task, grant_id = change.task, None
    if action.needs_approval:
        grant_id = grants.covering_grant(change, action, effect.arguments, effect.key)
    action.signature.bind(effect.arguments)
    if effect.status != EffectStatus.UNKNOWN and not _affordable(change, effect.cost):
        message = f"{action.name} costs {float(effect.cost):g}, and {float(task.remaining or 0):g} is left."
        change.apply(Event(events.BUDGET_EXCEEDED, error_type="BudgetExceeded", error_message=message))
        return None
    if action.needs_approval:
        grants.use_grant(change, action, effect.key)
    task.run()
    task.attempt += 1
    if action.effect == "none":
        return lease(change, "action", action, effect.arguments, effect.key, None)
    ledger.start(change, effect, worker_id, grant_id)
    return lease(change, "action", action, effect.arguments, effect.key, effect)


def _affordable(change: Change, cost: Decimal) -> bool:
    remaining, now = change.task.remaining, change.snapshot
    if remaining is None or cost <= remaining:
        return True
    # Once overspent, even a free action is stopped, but for the one that the table handles this with.
    elsewhere = now.next == Next.ROW_ACTION or (now.resume is not None and now.resume.state != now.state)
    return not cost and now.cause == events.BUDGET_EXCEEDED and elsewhere


def _difference(effect: Effect, action: AnyAction, arguments: Data) -> str:
    if effect.schema_hash != action.signature.hash:
        return "signature"
    return ", ".join(grants.differences(effect.arguments, arguments))
