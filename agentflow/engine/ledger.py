"""The life of an effect's row. Each function audits what it records."""

from uuid import UUID

from agentflow.engine.attempt import Ending
from agentflow.engine.change import Change
from agentflow.machine.actions import AnyAction
from agentflow.machine.values import Data, digest, sha256
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Effect, EffectStatus, Task


def key_for(task: Task, action: str, run: int, generation: int) -> str:
    return sha256(f"{task.pk} {action} {run} {generation}")[:32]


def latest(change: Change, action: str, run: int) -> Effect | None:
    if run > change.task.reached.get(action, 0):
        return None
    for effect in Effect.objects.filter(task_id=change.task.pk, action=action, run=run):
        change.write.track(effect)
    same = (effect for effect in change.write.rows(Effect) if (effect.action, effect.run) == (action, run))
    return max(same, key=lambda effect: effect.generation, default=None)


def draft(change: Change, action: AnyAction, arguments: Data, run: int, generation: int) -> Effect:
    """An effect that is in the ledger only once it has been started."""
    return Effect(
        task_id=change.task.pk,
        action=action.name,
        run=run,
        generation=generation,
        key=key_for(change.task, action.name, run, generation),
        kind=action.effect,
        schema_hash=action.signature.hash,
        arguments=arguments,
        cost=action.cost,
    )


def start(change: Change, effect: Effect, worker_id: int, grant_id: UUID | None = None) -> None:
    """Record the intent. It must commit before the provider is called."""
    task = change.task
    if effect.status != EffectStatus.UNKNOWN:
        task.spent += effect.cost
        effect.started_at = change.clock.now()
    if effect.attempts:
        effect.restart()
    else:
        change.write.add(effect)
        task.reached = task.reached | {effect.action: max(effect.run, task.reached.get(effect.action, 0))}
    effect.attempts, effect.checks, effect.failure, effect.settled_at = effect.attempts + 1, 0, None, None
    effect.doubts = effect.doubts | {str(effect.attempts): {"worker": worker_id}}
    effect.grant_id = grant_id
    _audit(change, effect, SYSTEM, arguments=digest(effect.arguments), grant=grant_id and str(grant_id))
    effect.position = task.audit_sequence


def succeed(change: Change, effect: Effect, ending: Ending, actor: str = SYSTEM, **detail: object) -> None:
    if effect.status == EffectStatus.NOT_PERFORMED:
        change.task.spent += effect.cost
    effect.succeed()
    effect.doubts, effect.failure, effect.settled_at = {}, None, change.clock.now()
    if ending.outcome:
        effect.event, effect.result = ending.outcome.event, ending.outcome.data
    elif ending.failure:
        effect.flag = f"It happened, but its result could not be stored: {ending.failure.error_message}"
    _audit(change, effect, actor, **detail)


def rule_out(change: Change, effect: Effect, actor: str = SYSTEM, **detail: object) -> None:
    effect.rule_out()
    effect.doubts, effect.settled_at = {}, change.clock.now()
    change.task.spent -= effect.cost
    _audit(change, effect, actor, **detail)


def doubt(change: Change, effect: Effect) -> None:
    effect.doubt()
    _audit(change, effect, SYSTEM)


def note_ending(change: Change, effect: Effect, number: int, ending: Ending) -> None:
    """Record what the failure of attempt `number` says about whether it can have happened, or still can."""
    others = {attempt: doubt for attempt, doubt in effect.doubts.items() if attempt != str(number)}
    if ending.not_performed or effect.kind == "database":
        effect.doubts = others
    elif ending.returned and str(number) in effect.doubts:
        effect.doubts = others | {str(number): {"returned": change.clock.now().isoformat()}}


def _audit(change: Change, effect: Effect, actor: str, **detail: object) -> None:
    change.audit(
        actor,
        "effect",
        effect.status,
        action=effect.action,
        key=effect.key,
        attempt=effect.attempts,
        **detail,
    )
