"""What runs is what was approved."""

from collections.abc import Collection
from uuid import UUID

from agentflow.engine.change import Change
from agentflow.machine import events, transition
from agentflow.machine.actions import AnyAction
from agentflow.machine.binding.objections import Objection, gates_for, keys_read, objections
from agentflow.machine.binding.rebuilding import CompleteHistory
from agentflow.machine.binding.rewinding import History
from agentflow.machine.calls import arguments_at
from agentflow.machine.snapshot import Snapshot
from agentflow.records.audit import SYSTEM


def objection(
    change: Change,
    now: Snapshot,
    action: AnyAction | None,
    key: str,
    history: History,
    assumed: Collection[str] = (),
) -> Objection | None:
    """Why the effect with this key may not start. With no `action`, it is that of starting children.

    A preview passes the gates that it has `assumed` will approve again.
    """
    history = CompleteHistory(change.program, history)
    now, name = history.complete(now), _name(now, action)
    if found := next(objections(change.program, now, action, history), None):
        return found
    for gate, is_strict in gates_for(change.program, now, action).items():
        held = change.task.grants.get(gate)
        if is_strict and gate not in assumed and (held is None or held["keys"].get(name, key) != key):
            keys = keys_read(change.program, now, arguments_at(change.program, now.state, now.row, action))
            return Objection(
                gate, f"The approval from {gate} has already been used for one run of {name}.", keys
            )
    return None


def can_ask(change: Change, now: Snapshot, found: Objection) -> bool:
    return now.provenance.may_ask and found.gate in change.program.gates


def refuse(change: Change, found: Objection) -> None:
    """Fail the task. If an operator has retried it since the last refusal, ask the gate again instead."""
    if can_ask(change, change.snapshot, found):
        asking = transition.ask_again(change.snapshot, found.gate, found.keys)
        change.move(asking, "ask_again", SYSTEM, comment=found.reason)
    else:
        change.halt(events.APPROVAL_REQUIRED, found.reason)


def binding_gates(change: Change, action: AnyAction | None) -> dict[str, bool]:
    """As `gates_for`, for the step at which the task stands."""
    now = CompleteHistory(change.program, change.history).complete(change.snapshot)
    return gates_for(change.program, now, action)


def latest_grant(change: Change, gates: Collection[str]) -> UUID | None:
    held = [change.task.grants[gate] for gate in gates if gate in change.task.grants]
    return UUID(held[-1]["id"]) if held else None


def use_up(change: Change, gates: dict[str, bool], action: AnyAction | None, key: str) -> None:
    """A gate that had to show all the arguments covers one effect of each action."""
    task, name = change.task, _name(change.snapshot, action)
    for gate in (gate for gate, is_strict in gates.items() if is_strict):
        held = task.grants[gate]
        task.grants = task.grants | {gate: held | {"keys": held["keys"] | {name: key}}}


def _name(now: Snapshot, action: AnyAction | None) -> str:
    return action.name if action else f"the children of {now.state}"
