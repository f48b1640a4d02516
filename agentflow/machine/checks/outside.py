"""A table that is the policy for requests from outside asks one gate about the whole of a subject."""

from collections.abc import Iterator

from agentflow.machine.tables.findings import Finding
from agentflow.machine.tables.program import Kind, Program


def check_outside(program: Program) -> Iterator[Finding]:
    if not program.table.for_outside:
        yield from _only_for_outside(program)
        return
    first = program.ways_on(program.initial)
    gates = {state for state in program.states if program.kind(state) == Kind.GATE}
    if any(row.next not in gates or row.action or row.sets for row in first):
        message = f"Each row of {program.initial} must lead straight to a gate, with no action and no `set`."
        yield Finding(("for_outside",), message)
    if program.table.secret:
        yield Finding(("secret",), "The caller gets its subject back, so no key of it can be secret.")
    for gate in sorted(gates):
        if program.policy(gate).subject is not None:
            message = "The caller acts on all that it sent, so approvers must see all of it. Leave this out."
            yield Finding(("states", gate, "approval", "subject"), message)
        onward = [row.next for _, row in program.exits(gate) if row.next in program.states]
        if others := sorted(gates & program.reachable(*onward)):
            message = (
                f"The caller acts once {gate} is decided, so {others[0]} cannot follow it. Use a quorum."
            )
            yield Finding(("for_outside",), message)


def _only_for_outside(program: Program) -> Iterator[Finding]:
    for gate in program.gates:
        policy, place = program.policy(gate), ("states", gate, "approval")
        rules = (((*place, "rules", n), rule) for n, rule in enumerate(policy.rules))
        for path, part in [(place, policy), *rules]:
            for key in part.model_dump(include={"refuse", "repeatable", "use_within"}, exclude_defaults=True):
                yield Finding((*path, key), f"{key} applies only in a table with `for_outside: true`.")
