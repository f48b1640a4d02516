"""What runs is what was approved."""

from collections.abc import Collection
from uuid import UUID

from agentflow.engine.state.update import TaskUpdate
from agentflow.machine import events
from agentflow.machine.actions.registration import AnyAction
from agentflow.machine.runtime import transition
from agentflow.machine.runtime.binding.objections import Objection, already_used, gates_for, objections
from agentflow.machine.runtime.binding.rebuilding import CompleteHistory
from agentflow.machine.runtime.binding.rewinding import History
from agentflow.machine.runtime.snapshot import Snapshot
from agentflow.records.audit import SYSTEM


def objection(
    update: TaskUpdate,
    now: Snapshot,
    action: AnyAction | None,
    key: str,
    history: History,
    assumed: Collection[str] = (),
) -> Objection | None:
    """Why the effect with this key may not start. With no `action`, it is that of starting children.

    A preview passes the gates that it has `assumed` will approve again.
    """
    history = CompleteHistory(update.program, history)
    now, name = history.complete(now), _name(now, action)
    if found := next(objections(update.program, now, action, history), None):
        return found
    for gate, is_strict in gates_for(update.program, now, action).items():
        held = update.task.grants.get(gate)
        if is_strict and gate not in assumed and (held is None or held["keys"].get(name, key) != key):
            return already_used(update.program, now, action, gate)
    return None


def can_ask(update: TaskUpdate, now: Snapshot, found: Objection) -> bool:
    return now.provenance.may_ask and found.gate in update.program.gates


def refuse(update: TaskUpdate, found: Objection) -> None:
    """Fail the task. If an operator has retried it since the last refusal, ask the gate again instead."""
    if can_ask(update, update.snapshot, found):
        asking = transition.ask_again(update.snapshot, found.gate, found.keys)
        update.move(asking, "ask_again", SYSTEM, comment=found.reason)
    else:
        update.halt(events.APPROVAL_REQUIRED, found.reason)


def binding_gates(update: TaskUpdate, action: AnyAction | None) -> dict[str, bool]:
    """As `gates_for`, for the step at which the task stands."""
    now = CompleteHistory(update.program, update.history).complete(update.snapshot)
    return gates_for(update.program, now, action)


def latest_grant(update: TaskUpdate, gates: Collection[str]) -> UUID | None:
    held = [update.task.grants[gate] for gate in gates if gate in update.task.grants]
    return UUID(held[-1]["id"]) if held else None


def use_up(update: TaskUpdate, gates: dict[str, bool], action: AnyAction | None, key: str) -> None:
    """A gate that had to show all the arguments covers one effect of each action."""
    task, name = update.task, _name(update.snapshot, action)
    for gate in (gate for gate, is_strict in gates.items() if is_strict):
        held = task.grants[gate]
        task.grants = task.grants | {gate: held | {"keys": held["keys"] | {name: key}}}


def _name(now: Snapshot, action: AnyAction | None) -> str:
    return action.name if action else f"the children of {now.state}"
