"""The checks that make a table safe to run."""

from collections.abc import Mapping

from agentflow.machine.actions import AnyAction
from agentflow.machine.checks.expressions import check_expressions
from agentflow.machine.checks.grants import check_grants
from agentflow.machine.checks.outside import check_outside
from agentflow.machine.checks.paths import check_paths
from agentflow.machine.checks.rows import check_rows
from agentflow.machine.checks.secrets import check_secrets
from agentflow.machine.checks.states import check_states
from agentflow.machine.findings import Finding
from agentflow.machine.program import Program
from agentflow.machine.table import Table


def check(table: Table, registry: Mapping[str, AnyAction]) -> list[Finding]:
    """Errors and warnings. A stage runs only if those before it found no error, which it would echo."""
    program = Program.freeze(table, registry)
    stages = (
        lambda: (*check_rows(program, registry), *check_expressions(table), *check_secrets(table)),
        lambda: check_states(program, registry),
        lambda: (*check_paths(program), *check_grants(program, registry), *check_outside(program)),
    )
    findings: list[Finding] = []
    for stage in stages:
        findings += stage()
        if any(finding.is_error for finding in findings):
            break
    return list(dict.fromkeys(findings))


def dropped_policies(before: Table | None, table: Table) -> list[Finding]:
    """A warning for each gate whose policy was in the table that this one replaces, and is not in it."""
    kept = {state for state, settings in table.states.items() if settings.approval}
    had = [state for state, settings in before.states.items() if settings.approval] if before else []
    message = "The current version has a policy for this gate, and this table drops it."
    return [Finding(("states", state), message, is_error=False) for state in had if state not in kept]
