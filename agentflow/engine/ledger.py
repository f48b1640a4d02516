"""The life of an effect's row. Each function audits what it records."""

from typing import Any
from uuid import UUID

from agentflow.engine.attempt import Attempt, Ending, lease
from agentflow.engine.change import Change
from agentflow.machine.actions import AnyAction, registry
from agentflow.machine.step import Outcome
from agentflow.machine.values import Data, digest, sha256
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Choice, Effect, EffectStatus
from agentflow.records.vouched import RESULT_DIGITS

HAPPENED = (EffectStatus.DONE, EffectStatus.UNDO_FAILED)


def effects(change: Change, **where: Any) -> list[Effect]:
    """The task's effects with these field values, as this change has them, oldest first."""
    for effect in Effect.objects.filter(task_id=change.task.pk, **where):
        change.write.track(effect)
    found = (
        e
        for e in change.write.rows(Effect)
        if all(getattr(e, name) == value for name, value in where.items())
    )
    return sorted(found, key=lambda effect: effect.position)


def newest_to_undo(change: Change) -> Effect | None:
    """As this change has them. It reads only as many rows as the change could have altered, and one more."""
    stored = Effect.objects.filter(task_id=change.task.pk, undoes=None, status__in=HAPPENED)
    for effect in stored.exclude(choice=Choice.LEAVE).order_by("-position")[
        : len(change.write.rows(Effect)) + 1
    ]:
        change.write.track(effect)
    rows = change.write.rows(Effect)
    left = (e for e in rows if e.status in HAPPENED and e.choice != Choice.LEAVE and not e.undoes_id)
    return max(left, key=lambda effect: effect.position, default=None)


def latest(change: Change, action: str, run: int) -> Effect | None:
    """The row that speaks for this run of the action."""
    if run > change.task.reached.get(action, 0):
        return None
    rows = sorted(effects(change, action=action, run=run, undoes_id=None), key=lambda row: -row.generation)
    happened = next((row for row in rows if row.status != EffectStatus.NOT_PERFORMED), None)
    # A newer row that was not performed must not hide one that was, unless that one is to be redone.
    return happened if happened and happened.choice != Choice.REDO else next(iter(rows), None)


def draft(change: Change, action: AnyAction, arguments: Data, run: int, generation: int) -> Effect:
    """An effect that is in the ledger only once it has been started."""
    return Effect(
        task_id=change.task.pk,
        action=action.name,
        run=run,
        generation=generation,
        key=sha256(f"{change.task.pk} {action.name} {run} {generation}")[:32],
        kind=action.effect,
        schema_hash=action.signature.hash,
        arguments=arguments,
        cost=action.cost,
    )


def is_remembered(change: Change, effect: Effect, action: AnyAction) -> bool:
    """Whether the provider would recognise the key, so that an unknown effect can safely run again."""
    return effect.kind == action.effect == "idempotent" and _until_forgotten(change, effect, action) > 0


def _until_forgotten(change: Change, effect: Effect, action: AnyAction) -> float:
    return action.key_ttl - (change.clock.now() - effect.started_at).total_seconds()


def outcome_of(effect: Effect) -> Outcome | None:
    """None if the result could not be stored, unless an operator has chosen to go on without it."""
    if effect.result is not None:
        return Outcome(effect.event, effect.result)
    emits = registry[effect.action].emits if effect.action in registry else ()
    return Outcome("".join(emits)) if effect.choice == Choice.KEEP and len(emits) <= 1 else None


def start(
    change: Change, action: AnyAction, effect: Effect, worker_id: int, grant_id: UUID | None = None
) -> Attempt:
    """Record the intent. It must commit before the attempt is made."""
    task, is_new = change.task, not effect.attempts
    attempt = lease(change, "undo" if effect.undoes_id else "action", action, effect)
    if effect.kind == "none":
        return attempt
    if effect.status != EffectStatus.UNKNOWN:
        task.spent += effect.cost
        effect.started_at = change.clock.now()
    else:
        attempt.countdown.end_within(_until_forgotten(change, effect, action))
    if is_new:
        change.write.add(effect)
        task.reached = task.reached | {effect.action: max(effect.run, task.reached.get(effect.action, 0))}
    else:
        effect.restart()
    effect.checks, effect.failure, effect.settled_at, effect.grant_id = 0, None, None, grant_id
    effect.doubts = effect.doubts | {str(attempt.token): {"worker": worker_id}}
    _audit(change, effect, SYSTEM, arguments=digest(effect.arguments), grant=grant_id and str(grant_id))
    effect.position = task.audit_sequence
    return attempt


def succeed(change: Change, effect: Effect, ending: Ending, actor: str = SYSTEM, **detail: object) -> None:
    if effect.status == EffectStatus.NOT_PERFORMED:
        change.task.spent += effect.cost
        effect.owns_key = False  # Another thread may have taken it since.
    effect.succeed()
    effect.doubts, effect.failure, effect.settled_at = {}, None, change.clock.now()
    if ending.outcome:
        effect.event, effect.result = ending.outcome.event, ending.outcome.data
    elif ending.failure:
        effect.flag = f"It happened, but its result could not be stored: {ending.failure.error_message}"
    _audit(change, effect, actor, result=digest(effect.result)[:RESULT_DIGITS], **detail)
    if effect.undoes_id:
        original = change.effect_by_id(effect.undoes_id)
        original.finish_undo()
        change.task.spent -= original.cost
        _audit(change, original, actor)


def rule_out(change: Change, effect: Effect, actor: str = SYSTEM, **detail: object) -> None:
    effect.rule_out()
    effect.doubts, effect.settled_at = {}, change.clock.now()
    change.task.spent -= effect.cost
    _audit(change, effect, actor, **detail)


def doubt(change: Change, effect: Effect) -> None:
    effect.doubt()
    _audit(change, effect, SYSTEM)


def fail_undo(change: Change, original: Effect) -> None:
    original.fail_undo()
    _audit(change, original, SYSTEM)


def note_ending(change: Change, effect: Effect, token: UUID, ending: Ending) -> None:
    """Record what an attempt's ending says about whether it can have happened, or still can."""
    others = {attempt: doubt for attempt, doubt in effect.doubts.items() if attempt != str(token)}
    if ending.not_performed or effect.kind == "database":
        effect.doubts = others
    elif ending.returned:
        effect.doubts = others | {str(token): {"returned": change.clock.now().isoformat()}}


def _audit(change: Change, effect: Effect, actor: str, **detail: object) -> None:
    change.audit(
        actor, "effect", effect.status, action=effect.name, key=effect.key, attempt=effect.attempts, **detail
    )
