"""What a snapshot remembers about where its values came from, and about who has approved them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple, Self

from agentflow.machine.data.values import Data
from agentflow.machine.events import Event

# In a child task, in place of a gate's name: the gates that its parent had passed.
PARENT = "@parent"


class Origin(IntEnum):
    """Where a value came from, as one gate sees it. A value made from several takes the highest."""

    # The gate showed it, or showed a value that it is a part of.
    SHOWN = 0
    # A `set` worked it out from shown values.
    COMPUTED = 1
    # It is unchanged since the gate, or comes from a step, event or question that the page named.
    UNSHOWN = 2
    # It is a new key, from a step that does not declare which keys it returns.
    UNDECLARED = 3
    # A `set` worked it out from shown values, and put it in the place of one of them.
    REPLACED = 4
    # No gate showed it, and something that the page did not name has changed it.
    UNNAMED = 5
    # It differs from what the gate showed, or was made from a value that does.
    CHANGED = 6


@dataclass(frozen=True)
class Binding:
    """One approval at one gate, and what has happened to the context since."""

    # The checkpoint at which the gate asked. Its context, with the edits, is what was approved.
    at: int
    shown: list[str]
    # Keys that the gate's rules or title read, besides those.
    read: list[str] = field(default_factory=list)
    edits: Data = field(default_factory=dict)
    # The states that led to the gate.
    before: list[str] = field(default_factory=list)
    # For each key that has changed since, its `Origin`.
    origins: dict[str, int] = field(default_factory=dict)
    # The keys of the current event's data that count as changed, and whether the page showed that event.
    event_changes: list[str] = field(default_factory=list)
    saw_event: bool = False
    # An effect has read the gate's values. If the task then returns to a state in `before`, it is over.
    is_used: bool = False
    is_over: bool = False
    # A rewind has gone back to before this approval.
    is_rewound: bool = False
    # The gate has been entered again since, and has not approved again.
    is_void: bool = False

    def binds(self, key: str) -> bool:
        return key in self.shown or key in self.read

    def saw(self, key: str) -> bool:
        """Whether the approvers saw this key's value, or values that it was worked out from."""
        made_from_shown = self.origins.get(key) in (Origin.SHOWN, Origin.COMPUTED, Origin.REPLACED)
        return made_from_shown or self.binds(key)

    def origin(self, key: str) -> Origin:
        return Origin(self.origins.get(key, Origin.SHOWN if key in self.shown else Origin.UNSHOWN))


@dataclass(frozen=True)
class StoppedStep:
    """A step that a gate did not cover. The task comes back to it once that gate has approved."""

    state: str
    next: str
    row: int | None
    event: Event | None
    last_gate: str
    # Keys that the gate shows this time, besides its subject.
    keys: list[str]


class Derivation(NamedTuple):
    """Where one value went into another."""

    # The checkpoint before it did, and the state.
    at: int
    state: str
    # Only `set`s lie between the two.
    by_table: bool


# For each key, those that its value was worked out from.
Derivations = dict[str, dict[str, Derivation]]


@dataclass(frozen=True)
class Provenance:
    # The states that led here, with loops left out. Kept only for a table with a gate.
    trail: list[str] = field(default_factory=list)
    # By gate.
    bindings: dict[str, Binding] = field(default_factory=dict)
    # For each key, the rows whose guards have read its present value, and the checkpoint before each did.
    guards: dict[str, dict[str, int]] = field(default_factory=dict)
    derived: Derivations = field(default_factory=dict)
    # The numbers of the outside events that led here. One that a rewind takes off the list is applied again.
    received: list[int] = field(default_factory=list)
    # Keys whose present value a person has typed, as an edit or a correction.
    typed: list[str] = field(default_factory=list)
    # Those of them that a step is about to write again, after a rewind. The typed value stays.
    pinned: list[str] = field(default_factory=list)
    # An operator has retried after `approval_required`, so a gate that objects is asked again.
    may_ask: bool = False
    stopped: StoppedStep | None = None

    def to_json(self) -> Data:
        stored, step = _without_defaults(self), self.stopped
        if self.derived:
            stored["derived"] = _each(self.derived, list)
        if self.bindings:
            stored["bindings"] = {gate: _without_defaults(binding) for gate, binding in self.bindings.items()}
        if step:
            stored["stopped"] = vars(step) | {"event": step.event and step.event.to_json()}
        return stored

    @classmethod
    def from_json(cls, stored: Data) -> Self:
        step = stored.get("stopped")
        rebuilt: Data = {
            "derived": _each(stored.get("derived", {}), Derivation._make),
            "bindings": {gate: Binding(**binding) for gate, binding in stored.get("bindings", {}).items()},
            "stopped": step and StoppedStep(**step | {"event": step["event"] and Event(**step["event"])}),
        }
        return cls(**stored | rebuilt)


# That of a snapshot which version 0.1.0 stored. It is told by identity.
NOT_RECORDED = Provenance()


def _each(derived: Data, convert: Callable[[Any], Any]) -> Data:
    return {key: {name: convert(each) for name, each in inputs.items()} for key, inputs in derived.items()}


def _without_defaults(record: Provenance | Binding) -> Data:
    return {name: value for name, value in vars(record).items() if value or name in ("at", "shown")}
