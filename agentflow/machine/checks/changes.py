"""A row that overwrites what a gate showed, before an effect reads it, will stop its task there."""

from collections.abc import Iterator, Mapping

from agentflow.machine import events
from agentflow.machine.actions.registration import AnyAction
from agentflow.machine.runtime.binding.paths import effects_of, rows_after, rows_without
from agentflow.machine.runtime.calls import arguments_at, keys_returned
from agentflow.machine.tables.findings import Finding
from agentflow.machine.tables.program import Program
from agentflow.machine.tables.table import Row


def check_changes(program: Program, registry: Mapping[str, AnyAction]) -> Iterator[Finding]:
    """Only warnings, since the row may write the very value that is there already."""
    numbers = {id(row): n for n, row in enumerate(program.table.rows)}
    for gate in program.gates:
        policy = program.policy(gate)
        bound = program.policy_reads(gate).keys.union(policy.subject or (), policy.editable)
        if not bound:
            continue
        # A step that also comes before the gate begins another round, in which the gate may ask again.
        earlier = {state for state, _ in rows_without(program, [gate])} - {gate}
        for state, row in rows_after(program, gate):
            n = numbers[id(row)]
            for key in (
                sorted(bound & _overwritten(program, registry, state, n)) if state not in earlier else ()
            ):
                if reader := _reader(program, registry, gate, row, key):
                    message = (
                        f"This can change {key} after {gate} has approved it, and {reader} then stops "
                        "the task as approval_required. Use another key, or move the change before the gate."
                    )
                    yield Finding(("transitions", n, "state"), message, is_error=False)


def _overwritten(program: Program, registry: Mapping[str, AnyAction], state: str, n: int) -> set[str]:
    row, settings = program.table.rows[n], program.settings(state)
    keys = {
        key
        for key, source in row.sets.items()
        if not program.reads(source).keys or program.reads(source).event
    }
    if row.action or (settings.children and row.event == events.CHILDREN_COMPLETED):
        own = n if program.has_own_action(row) else None
        keys.update(keys_returned(program, state, own, registry.get(row.action)) or ())
    if row.event == events.ANSWERED and settings.ask:
        keys.add(settings.ask.into)
    return keys.union(settings.accepts if program.is_outside_event(row.event) else ())


def _reader(program: Program, registry: Mapping[str, AnyAction], gate: str, after: Row, key: str) -> str:
    """A state in which an effect that the gate binds reads the key."""
    onward = program.reachable(after.next, until=gate) - {gate} if after.next in program.states else ()
    for state in sorted(state for state in onward if program.is_bound_by(state, gate)):
        for n, row in program.exits(state):
            if effects_of(program, state, row):
                own = n if program.has_own_action(row) else None
                arguments = arguments_at(program, state, own, registry.get(row.action))
                if any(key in argument.reads(program).values for argument in arguments):
                    return state
    return ""
