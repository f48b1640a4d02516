"""Rewinding a failed task, and showing beforehand what that will do."""

from collections.abc import Collection, Mapping
from typing import Any, TypedDict, Unpack
from uuid import UUID

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import transaction
from django.db.models import Q

from agentflow.engine.commands import stop_children
from agentflow.engine.commands.command import commanded, require_status
from agentflow.engine.commands.retry_preview import RetryPreview, preview_steps
from agentflow.engine.effects import ledger
from agentflow.engine.state.locking import locked
from agentflow.engine.state.update import TaskUpdate
from agentflow.machine import events
from agentflow.machine.actions.registration import registry
from agentflow.machine.data.values import plain_object
from agentflow.machine.errors import Conflict, Invalid
from agentflow.machine.events import Event
from agentflow.machine.runtime.inputs import check_changes
from agentflow.machine.runtime.misspellings import refuse_misspelt
from agentflow.machine.runtime.snapshot import RESUMABLE, Next, Snapshot
from agentflow.machine.runtime.transition import transition
from agentflow.records.audit import actor_name
from agentflow.records.models import Choice, Effect, EffectStatus, Task


class Rewind(TypedDict, total=False):
    # Where to go back to. Without it, the table's retry row says.
    checkpoint: int | None
    # "keep" or "redo", by effect id. A done effect is kept unless its arguments now differ.
    effects: Mapping[Any, str] | None
    # The ids of outside events to forget. Any other that came after that place is applied again.
    drop_events: Collection[str] | None
    # Keys to merge into the restored context.
    context: Mapping[str, Any] | None


def retry(
    task: Task | str,
    *,
    reason: str,
    by: AbstractBaseUser | None = None,
    sequence: int | None = None,
    **how: Unpack[Rewind],
) -> Task:
    with commanded(task, reason, sequence) as update:
        update.note_author(by if how.get("context") else None)
        _rewind(update, actor_name(by), reason, how)
    return update.task


@transaction.atomic
def preview_retry(task: Task | str, *, sequence: int | None = None, **how: Unpack[Rewind]) -> RetryPreview:
    """The same retry, refused for the same causes, and then rolled back."""
    with locked(task) as update:
        update.expect_sequence(sequence)
        _rewind(update, actor_name(None), "", how)
        preview = preview_steps(update)
    transaction.set_rollback(True)
    return preview


def _rewind(update: TaskUpdate, actor: str, reason: str, how: Rewind) -> None:
    require_status("retry", update.task)
    checkpoint, correction = how.get("checkpoint"), plain_object(how.get("context") or {}, "context")
    if checkpoint is not None:
        _check_checkpoint(update, checkpoint)
    data = {"checkpoint": checkpoint, "context": update.secrets.seal(correction)}
    event = Event(events.RETRY, data, actor, reason)
    resumed = _where_it_resumes(update, event)
    refuse_misspelt(update.program, registry, correction, resumed.context, "context")
    if resumed.next != Next.ROW_ACTION:
        check_changes(update.program, registry, resumed.state, correction, "context")
    choices = {str(effect_id): choice for effect_id, choice in (how.get("effects") or {}).items()}
    # An earlier retry's choice that was never acted on must not act now.
    for effect in update.task.effects.filter(status=EffectStatus.DONE).exclude(choice=""):
        update.write.track(effect).choice = ""
    for effect_id, choice in choices.items():
        _choose(update, resumed, effect_id, choice)
    left, dropped = update.snapshot.state, _drop_events(update, resumed, set(how.get("drop_events") or ()))
    corrected = list(correction) or None
    update.apply(event, to=checkpoint, effects=choices or None, corrected=corrected, dropped=dropped or None)
    stop_children.stop_if_left(update, left)


def _drop_events(update: TaskUpdate, resumed: Snapshot, ids: set[str]) -> list[str]:
    """No event is passed over unless the operator says so. A dropped one can be sent again."""
    undone = set(update.snapshot.provenance.received).difference(resumed.provenance.received)
    pending = update.task.outside_events.defer("data").filter(Q(position__in=undone) | Q(is_held=True))
    records = list(pending) if undone or ids else []
    if unknown := ids.difference(record.event_id for record in records):
        raise Invalid(f"drop_events: {min(unknown)[:200]!r} is not an event that this retry would apply.")
    awaited = update.program.events_ahead(resumed.state)
    for record in records:
        if record.event_id in ids:
            update.task.held -= record.is_held
            record.delete()
        elif record.position in undone and record.name not in awaited:
            raise Conflict(
                f"The event {record.name} came after that checkpoint, and no state on the way from there "
                f"waits for it. Go back less far, or drop the event {record.event_id} if it no longer counts."
            )
    return sorted(ids)


def _check_checkpoint(update: TaskUpdate, checkpoint: int) -> None:
    if not 0 <= checkpoint <= update.task.sequence:
        raise Invalid(f"checkpoint must be from 0 to {update.task.sequence}.")
    if update.history[checkpoint].next not in RESUMABLE:
        raise Invalid(f"The task had failed at checkpoint {checkpoint}. Choose one before it.")


def _where_it_resumes(update: TaskUpdate, event: Event) -> Snapshot:
    after = transition(update.program, update.snapshot, event, update.history)
    if after.next == Next.ROW_ACTION and after.event == event:  # The retry row's own action comes first.
        return transition(update.program, after, Event(events.ACTION_DONE), update.history)
    return after


def _choose(update: TaskUpdate, resumed: Snapshot, effect_id: str, choice: str) -> None:
    place = f"effects.{effect_id[:40]}"
    if choice not in (Choice.KEEP, Choice.REDO):
        raise Invalid(f"{place} must be keep or redo.")
    effect = _own_effect(update, effect_id)
    if effect is None:
        raise Invalid(f"{place} is not one of this task's effects, and only its owner decides on an effect.")
    if effect.status != EffectStatus.DONE:
        raise Conflict(
            f"{place}: only a done effect is kept or redone, and {effect.name} is {effect.status}."
        )
    will_be_met = effect.run > resumed.runs.get(effect.action, 0)
    if choice == Choice.REDO:
        newest = ledger.latest(update, effect.action, effect.run)
        if newest and newest is not effect and newest.status != EffectStatus.NOT_PERFORMED:
            raise Conflict(f"{place} has been redone already, as {newest.pk}.")
        if not will_be_met:
            earlier = (
                s for s in update.history if s.next in RESUMABLE and s.runs.get(effect.action, 0) < effect.run
            )
            hint = f"To redo it, retry from checkpoint {max(s.sequence for s in earlier)}."
            raise Invalid(
                f"{place}: {effect.action} ran before the checkpoint that this retry goes back to. {hint}"
            )
    effect.choice = choice if will_be_met else ""


def _own_effect(update: TaskUpdate, effect_id: str) -> Effect | None:
    try:
        wanted = UUID(effect_id)
    except ValueError:
        return None
    return next(iter(ledger.effects(update, id=wanted)), None)
