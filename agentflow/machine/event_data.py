"""Which keys of an outside event's data a state would drop."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from agentflow.machine.cel.reads import Reads, combined
from agentflow.machine.errors import did_you_mean
from agentflow.machine.events import Event
from agentflow.machine.expressions import ExpressionError, placeholders
from agentflow.machine.program import Program
from agentflow.machine.table import EVERYTHING, Row


def why_dropped(program: Program, state: str, event: Event) -> str:
    """Nothing, if the state accepts, reads or ignores each key."""
    settings = program.settings(state)
    reads = combined(_reads(program, (row for _, row in program.rows(state, event.name))))
    if reads.all_data or EVERYTHING in settings.ignores:
        return ""
    known = reads.data.union(settings.accepts, settings.ignores)
    if (key := next((key for key in event.data if key not in known), None)) is None:
        return ""
    remedy = did_you_mean(key, known) or " Leave it out, or list it under the state's `accepts` or `ignores`."
    return f"data.{key[:100]} would be lost, because {state} neither accepts nor reads it.{remedy}"


def _reads(program: Program, rows: Iterable[Row]) -> Iterator[Reads]:
    """All that sees the event: these rows, and whatever runs on entering the states that they lead to."""
    for row in rows:
        endings = [ending for _, ending in program.rows(row.next, "")]
        settings, work = program.settings(row.next), program.work.get(row.next)
        sources = [*(work.params.values() if work else ())]
        if settings.children:
            sources += [settings.children.each, *settings.children.params.values()]
        for each in (row, *endings):
            sources += [each.guard, *each.sets.values(), *each.params.values()]
        yield from map(program.reads, filter(None, sources))
        with suppress(ExpressionError):  # Notes may hold braces that are not expressions.
            yield from map(program.reads, placeholders(row.notes))
