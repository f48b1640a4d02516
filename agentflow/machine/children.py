"""The inputs of the child tasks that a state starts."""

from agentflow.machine.errors import Invalid
from agentflow.machine.events import Event
from agentflow.machine.expressions import compile_expression, evaluate_all
from agentflow.machine.program import Program
from agentflow.machine.scope import Scope
from agentflow.machine.snapshot import Snapshot
from agentflow.machine.values import Data, kind_of

MAX_CHILDREN = 1000


def inputs_at(program: Program, snapshot: Snapshot) -> list[Data]:
    children = program.settings(snapshot.state).children
    assert children is not None
    scope = Scope(program.table, snapshot, snapshot.event or Event(""))
    shared = evaluate_all(children.params, scope)
    if not children.each:
        return [shared]
    items = compile_expression(children.each).value(scope)
    if not isinstance(items, list):
        raise Invalid(f"`{children.each}` must be a list, and is {kind_of(items)}.")
    if len(items) > MAX_CHILDREN:
        raise Invalid(f"`{children.each}` has {len(items):,} items, and the limit is {MAX_CHILDREN:,}.")
    return [shared | {children.item: item} for item in items]
