"""Every path to an action that needs approval passes a gate that shows its arguments.

The engine checks the grant again when the action starts. This finds the mistake before any task does.
"""

from collections import deque
from collections.abc import Iterator, Mapping

from agentflow.machine import events
from agentflow.machine.actions import AnyAction
from agentflow.machine.expressions import compile_expression
from agentflow.machine.findings import Finding
from agentflow.machine.program import Program
from agentflow.machine.table import TOOL, Row

# A state, and the gate whose grant a task there would hold ("" for none).
Position = tuple[str, str]


def check_grants(program: Program, registry: Mapping[str, AnyAction]) -> Iterator[Finding]:
    exits = {state: list(program.exits(state)) for state in program.states}
    reported = set()
    for required in sorted({program.settings(state).approved_by for state in program.states}):
        came_from = _explore(program, exits, required)
        for position in came_from:
            state, gate = position
            if program.settings(state).approved_by != required:
                continue
            for n, row in exits[state]:
                # Whether a tool needs approval depends on the one chosen, so the engine alone can tell.
                if row.action in ("", TOOL) or n in reported:
                    continue
                if not program.needs_approval(state, registry[row.action]):
                    continue
                is_work = program.is_work(row)
                held = gate if is_work else _after(row, state, gate, required)
                params = program.work[state].params if is_work else row.params
                if problem := _problem(program, registry[row.action], params, held, required):
                    reported.add(n)
                    path = _path(came_from, position)
                    yield Finding(("transitions", n, "action"), f"{problem} Path: {path}.")


def _explore(
    program: Program, exits: Mapping[str, list[tuple[int, Row]]], required: str
) -> dict[Position, tuple[Position, str] | None]:
    start = (program.initial, "")
    came_from: dict[Position, tuple[Position, str] | None] = {start: None}
    queue = deque([start])
    while queue:
        state, gate = position = queue.popleft()
        for _, row in exits[state]:
            held = _after(row, state, gate, required)
            reached = (row.next, "" if held == row.next else held)  # Entering a gate voids its grant.
            if row.next in exits and reached not in came_from:
                came_from[reached] = (position, row.event)
                queue.append(reached)
    return came_from


def _after(row: Row, state: str, gate: str, required: str) -> str:
    return state if row.event == events.APPROVE and required in ("", state) else gate


def _problem(program: Program, action: AnyAction, params: Mapping[str, str], gate: str, required: str) -> str:
    if not gate:
        which = f"the approve row of {required}" if required else "any gate's approve row"
        return f"{action.name} needs approval, and can be reached without {which}."
    subject = program.policy(gate).subject
    needed = {name for name in action.signature.required if name not in params}
    needed = needed.union(*(compile_expression(source).context_keys for source in params.values()))
    if subject is not None and (hidden := sorted(needed - set(subject))):
        return f"{gate} does not show {', '.join(hidden)}, which {action.name} uses. Add it to the subject."
    return ""


def _path(came_from: Mapping[Position, tuple[Position, str] | None], position: Position) -> str:
    parts = [position[0]]
    while step := came_from[position]:
        position, event = step
        parts.append(f"{position[0]} ({event})")
    return " → ".join(reversed(parts))
