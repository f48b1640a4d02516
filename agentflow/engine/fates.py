"""What becomes of a step, given what the ledger holds. Workers and the preview of a retry both ask here."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from django.db import connection

from agentflow.engine import grants, ledger
from agentflow.engine.change import Change
from agentflow.engine.vault import Vault
from agentflow.engine.write import Write
from agentflow.machine import events
from agentflow.machine.actions import AnyAction, registry
from agentflow.machine.binding.objections import Objection
from agentflow.machine.binding.rewinding import History
from agentflow.machine.calls import Call
from agentflow.machine.values import Data, differences
from agentflow.records.models import STANDING, Choice, Effect, EffectStatus, Goal


class Fate(StrEnum):
    RUN = "run"
    # It has happened, and runs again under a new key because an operator said so.
    REDO = "redo"
    KEEP = "keep"
    # It may have happened: an idempotent one is sent again as it was, and any other is settled first.
    REPEAT = "repeat"
    SETTLE = "settle"
    # Another thread has the same `key=`, and its effect is not settled.
    WAIT = "wait"
    CONFLICT = "effect_conflict"
    NOT_APPROVED = events.APPROVAL_REQUIRED


@dataclass
class Plan:
    fate: Fate
    action: AnyAction
    # The row to run, keep or settle. It can be a draft, or another task's.
    effect: Effect
    why: str = ""
    objection: Objection | None = None


def plan(change: Change, call: Call, history: History, assumed: Collection[str] = ()) -> Plan:
    """Changes nothing. Raises `Invalid` if the call's name or arguments cannot be worked out."""
    action = registry[call.name()]
    arguments = call.arguments(action)
    run = call.snapshot.runs.get(action.name, 0) + 1
    earlier = ledger.latest(change, action.name, run)
    if earlier and earlier.status == EffectStatus.UNKNOWN:
        planned = _unknown(change, action, earlier)
    elif earlier and earlier.status == EffectStatus.DONE and earlier.choice != Choice.REDO:
        planned = _done(action, earlier, earlier.arguments, arguments, keep=earlier.choice == Choice.KEEP)
    else:
        planned = _fresh(change, action, arguments, run, earlier)
    if planned.fate not in (Fate.RUN, Fate.REDO, Fate.REPEAT):
        return planned
    effect = planned.effect
    if planned.fate == Fate.REPEAT and differences(effect.arguments, arguments) and effect.grant_id:
        # A repeat sends the old arguments, and a gate can speak only for the present ones.
        return Plan(Fate.SETTLE, action, effect)
    if found := grants.objection(change, call.snapshot, action, effect.key, history, assumed):
        return Plan(Fate.NOT_APPROVED, action, effect, found.reason, found)
    return planned


def _unknown(change: Change, action: AnyAction, effect: Effect) -> Plan:
    return Plan(Fate.REPEAT if ledger.is_remembered(change, effect, action) else Fate.SETTLE, action, effect)


def _done(
    action: AnyAction, effect: Effect, then: Data, now: Data, keep: bool = False, where: str = ""
) -> Plan:
    if not keep and (difference := _difference(action, effect, then, now)):
        return Plan(
            Fate.CONFLICT, action, effect, f"{action.name} has already run{where}, with another {difference}."
        )
    return Plan(Fate.KEEP, action, effect)


def _fresh(change: Change, action: AnyAction, arguments: Data, run: int, earlier: Effect | None) -> Plan:
    shared_key = action.shared_key(action.signature.bind(change.vault.reveal(arguments)))
    effect = ledger.draft(change, action, arguments, run, earlier.generation + 1 if earlier else 0)
    effect.shared_key = shared_key
    if earlier and earlier.status == EffectStatus.NOT_PERFORMED:
        alike = (earlier.kind, earlier.shared_key) == (effect.kind, shared_key)
        effect = (
            earlier if alike and not _difference(action, earlier, earlier.arguments, arguments) else effect
        )
    if shared_key and (shared := _shared(change, action, effect)):
        return shared
    return Plan(Fate.REDO if earlier and earlier.status == EffectStatus.DONE else Fate.RUN, action, effect)


def holders(change: Change, shared_key: str) -> list[Effect]:
    """The effects that stand under a `key=`, newest first."""
    others = Effect.objects.filter(shared_key=shared_key, status__in=STANDING).exclude(task_id=change.task.pk)
    own = [effect for effect in ledger.effects(change, shared_key=shared_key) if effect.status in STANDING]
    return sorted([*own, *others.select_related("task")], key=lambda effect: effect.started_at, reverse=True)


def _shared(change: Change, action: AnyAction, wanted: Effect) -> Plan | None:
    """None if this task may run the effect. The key stays locked until its intent has committed."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [int(wanted.shared_key[:15], 16)])
        if cursor.fetchone() != (True,):
            return Plan(Fate.WAIT, action, wanted, f"Another thread is starting the same {action.name}.")
    held = next(iter(holders(change, wanted.shared_key)), None)
    if held is None or (held.task_id == change.task.pk and held.choice == Choice.REDO):
        return None
    if held.task_id == change.task.pk:
        is_unknown = held.status == EffectStatus.UNKNOWN
        return (
            _unknown(change, action, held)
            if is_unknown
            else _done(action, held, held.arguments, wanted.arguments)
        )
    owner = held.task
    being_undone = owner.goal == Goal.COMPENSATE and not owner.is_terminal
    if being_undone or held.status in (EffectStatus.STARTED, EffectStatus.UNKNOWN):
        return Plan(
            Fate.WAIT, action, held, f"Waiting for {owner.thread_id} to settle the same {action.name}."
        )
    if held.status == EffectStatus.UNDO_FAILED:
        return Plan(
            Fate.CONFLICT, action, held, f"{owner.thread_id} ran {action.name} and has failed to undo it."
        )
    then, now = Vault(Write(owner)).reveal(held.arguments), change.vault.reveal(wanted.arguments)
    return _done(action, held, then, now, where=f" in {owner.thread_id}")


def _difference(action: AnyAction, effect: Effect, then: Data, now: Data) -> str:
    return "signature" if effect.schema_hash != action.signature.hash else ", ".join(differences(then, now))
