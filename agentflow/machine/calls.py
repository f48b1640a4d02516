"""Which action a snapshot calls next, and with what."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from agentflow.machine import events
from agentflow.machine.actions import AnyAction
from agentflow.machine.errors import Invalid
from agentflow.machine.events import Event
from agentflow.machine.expressions import compile_expression, evaluate_all
from agentflow.machine.program import Program
from agentflow.machine.scope import Scope
from agentflow.machine.snapshot import Next, Snapshot
from agentflow.machine.step import Outcome
from agentflow.machine.table import TOOL
from agentflow.machine.values import Data, kind_of


@dataclass(frozen=True)
class Call:
    program: Program
    snapshot: Snapshot

    def name(self) -> str:
        written, params = self._as_written()
        if written != TOOL:
            return written
        name = compile_expression(params["name"]).value(self._scope())
        tools = self.program.settings(self.snapshot.state).tools
        if name not in tools:
            raise Invalid(f"{name!r} is not among the tools of {self.snapshot.state}: {', '.join(tools)}.")
        return str(name)

    def arguments(self, action: AnyAction) -> Data:
        """Each parameter from `with`, or else from the context key of its name."""
        written, params = self._as_written()
        given, context = evaluate_all(params, self._scope()), self.snapshot.context
        if written == TOOL:
            # A tool gets its `args` and nothing else, so that what a model proposed is all that runs.
            given, context = given.get("args", {}), {}
            if not isinstance(given, dict):
                raise Invalid(f"The args of {action.name} must be an object, not {kind_of(given)}.")
        if unknown := sorted(given.keys() - set(action.signature.names)):
            raise Invalid(f"{action.name} has no parameter {unknown[0]!r}.")
        available = context | given
        return {name: available[name] for name in action.signature.names if name in available}

    def as_approved(self, subject: Data) -> "Call":
        """The same call, knowing only what the approvers saw and said."""
        event = self.snapshot.event
        if event and event.name != events.APPROVE:
            event = Event(event.name)
        return Call(self.program, replace(self.snapshot, context=subject, event=event))

    def needs_approval(self, action: AnyAction) -> bool:
        return self.program.needs_approval(self.snapshot.state, action)

    def gate(self) -> str:
        """The gate whose grant this call needs."""
        return self.program.settings(self.snapshot.state).approved_by or self.snapshot.last_gate

    def event_for(self, outcome: Outcome) -> Event:
        if self.snapshot.next == Next.ROW_ACTION:
            return Event(events.ACTION_DONE, outcome.data)
        work = self.program.work[self.snapshot.state]
        return Event(work.emits[0] if work.action == TOOL else outcome.event, outcome.data)

    def _as_written(self) -> tuple[str, Mapping[str, str]]:
        if self.snapshot.row is not None:
            row = self.program.table.rows[self.snapshot.row]
            return row.action, row.params
        work = self.program.work[self.snapshot.state]
        return work.action, work.params

    def _scope(self) -> Scope:
        return Scope(self.program.table, self.snapshot, self.snapshot.event or Event(""))
