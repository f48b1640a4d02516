"""Starting a state's child tasks, and going on once all have ended.

A child fills a slot: the state, the visit to it, the item's place and the input's digest. A retry that comes
by the same slot again finds the child there, and starts another only where that would repeat no effect.
"""

from decimal import Decimal

from django.db import transaction
from django.db.models import Sum

from agentflow.engine import descent, grants
from agentflow.engine.change import Change
from agentflow.engine.commands.rerun import refuse_to_repeat
from agentflow.engine.commands.start import Kin, find_workflow, start_once
from agentflow.engine.vault import Vault
from agentflow.engine.write import Write
from agentflow.machine import events
from agentflow.machine.children import collected, inputs_at, require_collectable
from agentflow.machine.errors import Conflict, Refused
from agentflow.machine.events import Event
from agentflow.machine.values import Data, digest
from agentflow.records import checkpoints
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Status, Task


def begin(change: Change) -> None:
    """On entering the state, in a transaction."""
    if found := grants.objection(change, change.snapshot, None, _visit(change), change.history):
        grants.refuse(change, found)
        return
    gates, state = grants.binding_gates(change, None), change.snapshot.state
    try:
        with transaction.atomic():
            started = _fill_slots(change, is_approved=bool(gates))
    except Refused as refusal:
        change.apply(
            Event(
                events.ERROR,
                error_type="ChildRefused",
                error_message=change.vault.scrub_message(str(refusal)),
            )
        )
        descent.stop_if_left(change, state)
        return
    task, settings = change.task, change.program.settings(change.snapshot.state)
    grants.use_up(change, gates, None, _visit(change))
    task.child_count += started
    change.audit(SYSTEM, "start_children", task.state, count=started)
    change.release()
    task.wait()
    task.deadline = change.clock.after(settings.deadline) if settings.deadline else None
    collect(change)


def collect(change: Change) -> None:
    """For a task that waits in such a state. One child that can still be retried keeps it waiting."""
    latest = _latest(change)
    children = [latest[place] for place, _ in _places(change)]
    if not all(child.is_terminal for child in children):
        return
    count_spending(change)
    if unhappy := [child for child in children if child.status != Status.COMPLETED]:
        first = unhappy[0]
        example = f"{first.thread_id} is {first.status}. {first.reason}"
        message = f"{len(unhappy)} of {len(children)} did not complete. {example}"
        change.apply(Event(events.ERROR, error_type="ChildFailed", error_message=message.strip()))
        return
    try:
        data = collected(change.program, change.snapshot.state, (_final(change, child) for child in children))
    except Refused as refusal:
        change.halt("bad_result", str(refusal))
    else:
        change.apply(Event(events.CHILDREN_COMPLETED, data))


def count_spending(change: Change) -> None:
    task = change.task
    total = task.children.aggregate(total=Sum("spent", default=Decimal(0)))["total"]
    task.spent, task.children_spent = task.spent + total - task.children_spent, total


def _places(change: Change) -> list[tuple[str, Data]]:
    return [
        (f"{_visit(change)}{n}", given) for n, given in enumerate(inputs_at(change.program, change.snapshot))
    ]


def _visit(change: Change) -> str:
    now = change.snapshot
    return f"{now.state}\n{now.runs.get(f'@{now.state}', 0)}\n"


def _latest(change: Change) -> dict[str, Task]:
    children = change.task.children.filter(slot__startswith=_visit(change)).order_by("created_at")
    return {child.slot.rpartition("\n")[0]: child for child in children}


def _final(change: Change, child: Task) -> Data:
    return dict(change.vault.adopt(checkpoints.current(child).context, Vault(Write(child))))


def _fill_slots(change: Change, is_approved: bool) -> int:
    task, latest, places = change.task, _latest(change), _places(change)
    wanted = change.program.settings(change.snapshot.state).children
    assert wanted is not None
    slots = {place: f"{place}\n{digest(given)}" for place, given in places}
    # Those for which a correction has left no place must not be forgotten with their effects standing.
    kept = {place for place, child in latest.items() if _is_kept(child, slots.get(place))}
    missing = [(place, given) for place, given in places if place not in kept]
    if len(places) > task.room:
        raise Conflict(f"A task this deep among children may start only {task.room}.")
    find_workflow(wanted.workflow)
    require_collectable(wanted, [given for _, given in places])
    count_spending(change)
    share = None if task.remaining is None else max(task.remaining, Decimal(0)) / max(len(missing), 1)
    for n, (place, given) in enumerate(missing, task.child_count + 1):
        kin = Kin(parent_id=task.pk, requester_id=task.requester_id, authors=task.authors, slot=slots[place])
        kin["position"], kin["room"] = task.audit_sequence, (task.room - len(places)) // max(len(places), 2)
        thread_id = f"{task.thread_id[:170]}.{n}-{task.pk.hex[:6]}"
        start_once(
            wanted.workflow,
            given,
            thread_id=thread_id,
            by=None,
            budget=share,
            kin=kin,
            secrets=change.vault,
            is_approved=is_approved,
        )
    return len(missing)


def _is_kept(child: Task, slot: str | None) -> bool:
    """Raises `Conflict` if it can be neither kept nor replaced."""
    if child.slot == slot and (child.status == Status.COMPLETED or not child.is_terminal):
        return True
    if not child.is_terminal:
        raise Conflict(
            f"{child.thread_id} is still running, on an input that is no longer wanted. Cancel it."
        )
    try:
        refuse_to_repeat(child)
    except Conflict:
        raise Conflict(
            f"Effects of the child {child.thread_id} still stand. Compensate it, and then retry."
        ) from None
    return False
