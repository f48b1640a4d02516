"""What an approval lets run, up to the next gate at which a person is sure to be asked."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from agentflow.machine import events
from agentflow.machine.actions import AnyAction
from agentflow.machine.calls import Call
from agentflow.machine.errors import Invalid
from agentflow.machine.events import Event
from agentflow.machine.program import Kind, Program
from agentflow.machine.snapshot import RESUMABLE, RUNS_AN_ACTION, Next, Snapshot
from agentflow.machine.table import TOOL
from agentflow.machine.transition import transition
from agentflow.machine.values import Data

# In place of an action, followed by the children's workflow.
CHILDREN = "@children"


def after_approval(program: Program, at_gate: Snapshot, subject: Data) -> dict[str, bool]:
    """Actions in the order met, each with whether it is certain to run if nothing fails."""
    after = transition(program, at_gate, Event(events.APPROVE, subject))
    if after.next not in RESUMABLE:
        return {}
    found: dict[str, bool] = {}
    if after.next in RUNS_AN_ACTION:
        with suppress(Invalid):
            found[Call(program, after).name()] = True
    start = after.state if after.row is None else program.table.rows[after.row].next
    for name, certain in _from(program, start, tool_is_known=after.row is None and bool(found)):
        found.setdefault(name, certain)
    return found


def check_tool_call(
    program: Program, registry: Mapping[str, AnyAction], at_gate: Snapshot, subject: Data
) -> None:
    """If approving this edited subject leads straight to `@tool`, its arguments must fit."""
    after = transition(program, at_gate, Event(events.APPROVE, subject))
    if after.next == Next.WORK and program.work[after.state].action == TOOL:
        try:
            call = Call(program, after)
            if action := registry.get(call.name()):
                action.signature.bind(call.arguments(action))
        except Invalid as error:
            raise Invalid(f"edits.{error}") from None


def _from(program: Program, start: str, tool_is_known: bool) -> Iterator[tuple[str, bool]]:
    queue, seen = [(start, True)], {start}
    for state, certain in queue:
        if state not in program.states or program.kind(state) == Kind.FAILED:
            continue
        if program.kind(state) == Kind.GATE:
            policy = program.policy(state)
            if 0 not in (policy.quorum, *(rule.quorum for rule in policy.rules)):
                continue
            certain = False  # It may grant by itself.
        if children := program.settings(state).children:
            yield f"{CHILDREN} {children.workflow}", certain
        work = program.work.get(state)
        if work and work.action != TOOL:
            yield work.action, certain
        elif not (state == start and tool_is_known):
            yield from ((tool, False) for tool in program.settings(state).tools)
        only = program.only_way_on(state) if certain else None
        for _, row in program.exits(state):
            if program.has_own_action(row):
                yield row.action, row is only
            if row.next not in seen:
                seen.add(row.next)
                queue.append((row.next, row is only))
