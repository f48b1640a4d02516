"""Whether the gates that a task has passed cover the step that it is about to start."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from agentflow.machine.actions.registration import AnyAction
from agentflow.machine.data.values import Data, same
from agentflow.machine.events import Event
from agentflow.machine.runtime.binding.origins import origin_of
from agentflow.machine.runtime.binding.preview import preview
from agentflow.machine.runtime.binding.rewinding import History, approved_context
from agentflow.machine.runtime.calls import Argument, arguments_at
from agentflow.machine.runtime.provenance import PARENT, Binding, Origin
from agentflow.machine.runtime.scope import Scope
from agentflow.machine.runtime.snapshot import Snapshot, replace
from agentflow.machine.tables.program import Program


@dataclass(frozen=True)
class Objection:
    gate: str
    reason: str
    # The context keys that the gate would have to show, to cover the step.
    keys: list[str]


def gates_for(program: Program, now: Snapshot, action: AnyAction | None) -> dict[str, bool]:
    """The gates that bind the step, oldest first, and whether each must have shown all its arguments.

    With no `action`, the step starts the state's children. "" stands for a gate that was never passed.
    """
    named, needs_approval = program.settings(now.state).approved_by, bool(action and action.needs_approval)
    if action and action.effect == "none" and not needs_approval:
        return {}
    if named or (named is not None and not needs_approval):
        return dict.fromkeys(named, True)
    standing = {
        gate: False
        for gate, binding in sorted(now.provenance.bindings.items(), key=lambda item: len(item[1].before))
        # The steps that a rewind repeats on the way to a gate come before its approval.
        if not binding.is_over and not (binding.is_rewound and _is_on_the_way(now, gate, binding))
    }
    return standing | ({now.last_gate: True} if needs_approval else {})


def objections(
    program: Program, now: Snapshot, action: AnyAction | None, history: History
) -> Iterator[Objection]:
    if not (gates := gates_for(program, now, action)):
        return
    step = action.name if action else f"The children of {now.state}"
    arguments = arguments_at(program, now.state, now.row, action)
    for gate, is_strict in gates.items():
        binding = now.provenance.bindings.get(gate)
        if binding is None or binding.is_void:
            reason = f"{step} needs approval, and no approval from {gate or 'any gate'} stands."
            yield Objection(gate, reason, keys_read(program, now, arguments))
            continue
        judge = _Judge(program, now, gate, binding, history)
        origins = {argument: judge.origin(argument, is_strict) for argument in arguments}
        if refused := {argument: origin for argument, origin in origins.items() if origin is not None}:
            # Every change is shown, or the new approval would cover those that only a later step reads.
            changed = [key for key in now.context if binding.origin(key) >= Origin.UNNAMED]
            yield Objection(
                gate, _explain(step, gate, refused), [*keys_read(program, now, refused), *changed]
            )


@dataclass(frozen=True)
class _Judge:
    program: Program
    now: Snapshot
    gate: str
    binding: Binding
    history: History

    def origin(self, argument: Argument, is_strict: bool) -> Origin | None:
        """None if the approval covers the argument."""
        binding, now, reads = self.binding, self.now, argument.reads(self.program)
        is_left_out = not argument.source and argument.name not in now.context
        if is_left_out and argument.name not in binding.origins:
            return None
        origin = origin_of(binding, reads, now.context, now.event)
        if origin >= Origin.REPLACED:
            origin = self._apart_from_what_it_does_not_use(argument)
        if origin == Origin.SHOWN or (not is_strict and origin <= Origin.UNSHOWN):
            return None
        if origin == Origin.UNDECLARED and not is_strict and (argument.source or not argument.is_optional):
            # The page named the steps that could supply it. For an optional one, it showed the default.
            return None
        return None if origin in (Origin.COMPUTED, Origin.REPLACED) and self._was_shown(argument) else origin

    def _apart_from_what_it_does_not_use(self, argument: Argument) -> Origin:
        """A key may have changed only in a part that the argument leaves out, or have been changed back."""
        binding, now, reads = self.binding, self.now, argument.reads(self.program)
        approved = approved_context(binding, self.history)
        changed = {
            key
            for key in reads.keys_among([*now.context, *approved])
            if binding.origin(key) >= Origin.REPLACED
        }
        changed -= {key for key in reads.indexes - reads.values if binding.origin(key) == Origin.REPLACED}
        as_approved = {key: value for key, value in now.context.items() if key not in changed}
        as_approved |= {key: approved[key] for key in changed if key in approved}
        if same(self._values(argument, as_approved), self._values(argument, now.context)):
            if not argument.source and argument.name not in now.context:
                return Origin.SHOWN
            binding = replace(binding, origins={k: v for k, v in binding.origins.items() if k not in changed})
        return origin_of(binding, reads, now.context, now.event)

    def _was_shown(self, argument: Argument) -> bool:
        """Whether the request page showed this very value as the step's argument."""
        if self.gate == PARENT or self.binding.is_rewound:
            return False
        actual = self._values(argument, self.now.context)
        return any(
            same(list(step.arguments[argument.name].known), actual)
            for step in preview(self.program, self.history[self.binding.at], self.binding.edits)
            if (step.state, step.row) == (self.now.state, self.now.row) and argument.name in step.arguments
        )

    def _values(self, argument: Argument, context: Data) -> list[object]:
        now = replace(self.now, context=context)
        return argument.values(Scope(self.program.table, now, now.event or Event("")))


def _is_on_the_way(now: Snapshot, gate: str, binding: Binding) -> bool:
    return now.state in binding.before or now.state == gate


def already_used(program: Program, now: Snapshot, action: AnyAction | None, gate: str) -> Objection:
    name = action.name if action else f"the children of {now.state}"
    keys = keys_read(program, now, arguments_at(program, now.state, now.row, action))
    return Objection(gate, f"The approval from {gate} has already been used for one run of {name}.", keys)


def keys_read(program: Program, now: Snapshot, arguments: Iterable[Argument]) -> list[str]:
    read = {key for argument in arguments for key in argument.reads(program).keys_among(now.context)}
    return [key for key in now.context if key in read]


def _explain(step: str, gate: str, refused: dict[Argument, Origin]) -> str:
    who = "the parent task's gate" if gate == PARENT else gate
    changed = [argument.name for argument, origin in refused.items() if origin >= Origin.REPLACED]
    if changed:
        reason = f"{step} would run with another {', '.join(changed)} than {who} approved."
    else:
        reason = (
            f"{step} would run with a value for {', '.join(a.name for a in refused)} that {who} did not show."
        )
    if gate == PARENT:
        return f"{reason} Correct it back, or cancel this task and retry its parent with the new value."
    return reason
