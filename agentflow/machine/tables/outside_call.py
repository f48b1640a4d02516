"""A policy as the program of one call: the state that its caller performs stands before `@completed`."""

from functools import lru_cache

from agentflow.machine import events
from agentflow.machine.actions.registration import AnyAction, unregistered
from agentflow.machine.tables.program import CALL_PREFIX, Program
from agentflow.machine.tables.table import MAX_NAME, Row

DONE = "call_done"


@lru_cache(maxsize=1024)
def call_action(tool: str) -> AnyAction:
    """It stands for the tool in the ledger."""
    return unregistered(f"{CALL_PREFIX}{tool}"[:MAX_NAME], emits=DONE)


def with_call(policy: Program, tool: str) -> Program:
    action, state = call_action(tool), "CALL"
    while state in policy.states:
        state += "_"
    rows = [
        *(
            row.model_copy(update={"next": state}) if row.next == "@completed" else row
            for row in policy.table.rows
        ),
        Row(state=state, event=DONE, action=action.name, next="@completed"),
        # The table hears of a failure only once it is certain that nothing was done.
        *(Row(state=state, event=failure, next=state) for failure in (events.ERROR, events.TIMEOUT)),
    ]
    table = policy.table.model_copy(update={"rows": tuple(rows)})
    return Program(table, {**policy.actions, action.name: action.describe()})
