"""Each expression parses and reads only what exists."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from agentflow.machine.errors import did_you_mean
from agentflow.machine.expressions import FUNCTIONS, ExpressionError, compile_expression, placeholders
from agentflow.machine.findings import Finding, Path
from agentflow.machine.scope import VARIABLES
from agentflow.machine.table import Table

# Each level is several frames of Python's stack.
MAX_GUARD_CHAIN = 20


def check_expressions(table: Table) -> Iterator[Finding]:
    known = {*VARIABLES, *table.guards}
    findings = [
        Finding(path, problem) for path, source in _sources(table) for problem in _problems(source, known)
    ]
    yield from findings
    for name in table.guards:
        if name in VARIABLES or not (name.isascii() and name.isidentifier()):
            message = "A guard's name must be letters, digits and _, and not that of a variable."
            yield Finding(("guards", name), message)
    if not findings:
        yield from _check_guard_chains(table)


def _sources(table: Table) -> Iterator[tuple[Path, str]]:
    yield from ((("guards", name), source) for name, source in table.guards.items())
    for n, row in enumerate(table.rows):
        if row.guard:
            yield ("transitions", n, "guard"), row.guard
        yield from ((("transitions", n, "with", name), source) for name, source in row.params.items())
        yield from ((("transitions", n, "set", name), source) for name, source in row.sets.items())
    for state, settings in table.states.items():
        if policy := settings.approval:
            place = ("states", state, "approval")
            yield from (((*place, "title"), source) for source in placeholders(policy.title))
            yield from (((*place, "rules", n, "when"), rule.when) for n, rule in enumerate(policy.rules))
        if children := settings.children:
            yield from (
                (("states", state, "children", "each"), source) for source in [children.each] if source
            )
            yield from (
                (("states", state, "children", "with"), source) for source in children.params.values()
            )
        if settings.ask:
            yield from ((("states", state, "ask", "prompt"), s) for s in placeholders(settings.ask.prompt))


def _problems(source: str, known: set[str]) -> Iterator[str]:
    try:
        expression = compile_expression(source)
    except ExpressionError as error:
        yield str(error)
        return
    for name in sorted(expression.variables - known):
        hint = (
            did_you_mean(name, known)
            or f" Write context.{name} for a key of the context, or '{name}' for text."
        )
        yield f"There is no variable or named guard {name!r}.{hint}"
    for name in sorted(expression.functions - FUNCTIONS):
        yield f"There is no function {name!r}.{did_you_mean(name, FUNCTIONS)}"


def _check_guard_chains(table: Table) -> Iterator[Finding]:
    uses = {
        name: compile_expression(text).variables & table.guards.keys() for name, text in table.guards.items()
    }
    depth: dict[str, int] = {}
    try:
        for name in TopologicalSorter(uses).static_order():
            depth[name] = 1 + max((depth[used] for used in uses[name]), default=0)
            if depth[name] > MAX_GUARD_CHAIN:
                yield Finding(("guards", name), f"Guards may use one another {MAX_GUARD_CHAIN} deep at most.")
                return
    except CycleError as error:
        cycle = error.args[1]
        yield Finding(("guards", cycle[0]), f"This guard uses itself: {' → '.join(reversed(cycle))}.")
