"""A secret enters the context only by a route that seals it."""

from collections.abc import Iterator

from agentflow.machine.findings import Finding
from agentflow.machine.table import EVERYTHING, Table


def check_secrets(table: Table) -> Iterator[Finding]:
    remedy = "A secret can come from the input, an action's result or an outside event."
    for n, row in enumerate(table.rows):
        for key in row.sets:
            if key in table.secret:
                yield Finding(("transitions", n, "set", key), f"This would be stored in the clear. {remedy}")
    for state, settings in table.states.items():
        typed = {("approval", "editable"): settings.approval.editable if settings.approval else ()}
        typed["ask", "into"] = (settings.ask.into,) if settings.ask else ()
        for place, paths in typed.items():
            if any(
                path.split(".")[0] in (*table.secret, *[EVERYTHING] * bool(table.secret)) for path in paths
            ):
                yield Finding(
                    ("states", state, *place), f"What people type here is not kept secret. {remedy}"
                )
