"""The life of an effect's row. Each function audits what it records."""

from decimal import Decimal
from typing import Any
from uuid import UUID

from agentflow.engine.effects import limits
from agentflow.engine.effects.attempt import Attempt, AttemptResult, lease
from agentflow.engine.state.update import TaskUpdate
from agentflow.machine.actions.registration import AnyAction, registry
from agentflow.machine.actions.step import Outcome
from agentflow.machine.data.values import Data, digest, sha256
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Choice, Effect, EffectStatus
from agentflow.records.models.effect import AGAIN
from agentflow.records.vouched import RESULT_DIGITS

HAPPENED = (EffectStatus.DONE, EffectStatus.UNDO_FAILED)


def effects(update: TaskUpdate, **where: Any) -> list[Effect]:
    """The task's effects with these field values, as this change has them, oldest first."""
    for effect in Effect.objects.filter(task_id=update.task.pk, **where):
        update.write.track(effect)
    found = (
        e
        for e in update.write.rows(Effect)
        if all(getattr(e, name) == value for name, value in where.items())
    )
    return sorted(found, key=lambda effect: effect.position)


def newest_to_undo(update: TaskUpdate) -> Effect | None:
    """As this change has them. It reads only as many rows as the change could have altered, and one more."""
    stored = Effect.objects.filter(task_id=update.task.pk, undoes=None, status__in=HAPPENED)
    for effect in stored.exclude(choice=Choice.LEAVE).order_by("-position")[
        : len(update.write.rows(Effect)) + 1
    ]:
        update.write.track(effect)
    rows = update.write.rows(Effect)
    left = (e for e in rows if e.status in HAPPENED and e.choice != Choice.LEAVE and not e.undoes_id)
    return max(left, key=lambda effect: effect.position, default=None)


def latest(update: TaskUpdate, action: str, run: int) -> Effect | None:
    """The row that speaks for this run of the action."""
    if run > update.task.reached.get(action, 0):
        return None
    rows = sorted(effects(update, action=action, run=run, undoes_id=None), key=lambda row: -row.generation)
    happened = next((row for row in rows if row.status != EffectStatus.NOT_PERFORMED), None)
    # A newer row that was not performed must not hide one that was, unless that one is to be redone.
    is_current = happened and happened.choice not in AGAIN and happened.status != EffectStatus.UNDONE
    return happened if is_current else next(iter(rows), None)


def undo_of(update: TaskUpdate, action: AnyAction, original: Effect) -> Effect:
    """The row of its undo, or a draft if none has been started."""
    if started := effects(update, action=original.action, run=original.run, undoes_id=original.pk):
        return started[0]
    undo = draft(update, action, original.arguments, original.run, -1 - original.generation)
    undo.undoes_id, undo.kind, undo.cost = original.pk, original.kind, Decimal(0)
    return undo


def draft(update: TaskUpdate, action: AnyAction, arguments: Data, run: int, generation: int) -> Effect:
    """An effect that is in the ledger only once it has been started."""
    return Effect(
        task_id=update.task.pk,
        action=action.name,
        run=run,
        generation=generation,
        key=sha256(f"{update.task.pk} {action.name} {run} {generation}")[:32],
        kind=action.effect,
        schema_hash=action.signature.hash,
        arguments=arguments,
        cost=action.cost,
    )


def is_remembered(update: TaskUpdate, effect: Effect, action: AnyAction) -> bool:
    """Whether the provider would recognise the key, so that an unknown effect can safely run again."""
    return effect.kind == action.effect == "idempotent" and (
        (update.clock.now() - effect.started_at).total_seconds() < action.key_ttl
    )


def outcome_of(effect: Effect) -> Outcome | None:
    """None if the result could not be stored, unless an operator has chosen to go on without it."""
    if effect.result is not None:
        return Outcome(effect.event, effect.result)
    emits = registry[effect.action].emits if effect.action in registry else ()
    return Outcome("".join(emits)) if effect.choice == Choice.KEEP and len(emits) <= 1 else None


def start(
    update: TaskUpdate, action: AnyAction, effect: Effect, by: int | str, grant_id: UUID | None = None
) -> Attempt:
    """Record the intent. It must commit before the attempt is made.

    `by` is a worker's id, or the name that a caller's process has given itself.
    """
    task, is_new = update.task, not effect.attempts
    attempt = lease(update, "undo" if effect.undoes_id else "action", action, effect)
    if isinstance(by, int):
        limits.count(update, attempt.token, by)
    if effect.kind == "none":
        return attempt
    if effect.status != EffectStatus.UNKNOWN:
        task.spent += effect.cost
        effect.started_at = update.clock.now()
    if is_new:
        update.write.add(effect)
        task.reached = task.reached | {effect.action: max(effect.run, task.reached.get(effect.action, 0))}
    else:
        effect.restart()
    effect.checks = effect.lost_checks = 0
    effect.failure, effect.settled_at, effect.grant_id = None, None, grant_id
    effect.doubts = effect.doubts | {str(attempt.token): {"worker" if isinstance(by, int) else "caller": by}}
    _audit(update, effect, SYSTEM, arguments=digest(effect.arguments), grant=grant_id and str(grant_id))
    effect.position = task.audit_sequence
    return attempt


def succeed(
    update: TaskUpdate, effect: Effect, result: AttemptResult, actor: str = SYSTEM, **detail: object
) -> None:
    if effect.status == EffectStatus.NOT_PERFORMED:
        update.task.spent += effect.cost
        effect.owns_key = False  # Another thread may have taken it since.
    effect.succeed()
    effect.doubts, effect.failure, effect.settled_at = {}, None, update.clock.now()
    if result.outcome:
        effect.event, effect.result = result.outcome.event, result.outcome.data
    elif result.failure:
        effect.flag = f"It happened, but its result could not be stored: {result.failure.error_message}"
    _audit(update, effect, actor, result=digest(effect.result)[:RESULT_DIGITS], **detail)
    if effect.undoes_id:
        original = update.effect_by_id(effect.undoes_id)
        original.finish_undo()
        update.task.spent -= original.cost
        _audit(update, original, actor)


def rule_out(update: TaskUpdate, effect: Effect, actor: str = SYSTEM, **detail: object) -> None:
    effect.rule_out()
    effect.doubts, effect.settled_at = {}, update.clock.now()
    update.task.spent -= effect.cost
    _audit(update, effect, actor, **detail)


def doubt(update: TaskUpdate, effect: Effect) -> None:
    effect.doubt()
    _audit(update, effect, SYSTEM)


def fail_undo(update: TaskUpdate, original: Effect) -> None:
    original.fail_undo()
    _audit(update, original, SYSTEM)


def note_result(update: TaskUpdate, effect: Effect, token: UUID, result: AttemptResult) -> None:
    """Record what an attempt's ending says about whether it can have happened, or still can."""
    others = {attempt: doubt for attempt, doubt in effect.doubts.items() if attempt != str(token)}
    if result.not_performed or effect.kind == "database":
        effect.doubts = others
    elif result.returned:
        effect.doubts = others | {str(token): {"returned": update.clock.now().isoformat()}}


def _audit(update: TaskUpdate, effect: Effect, actor: str, **detail: object) -> None:
    update.audit(
        actor, "effect", effect.status, action=effect.name, key=effect.key, attempt=effect.attempts, **detail
    )
