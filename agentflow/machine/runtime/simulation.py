"""Stepping through a table with made-up events. No action runs."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from agentflow.machine import events
from agentflow.machine.data.values import Data
from agentflow.machine.errors import Invalid
from agentflow.machine.events import Event
from agentflow.machine.runtime.calls import Call
from agentflow.machine.runtime.gates import Request, request_at
from agentflow.machine.runtime.snapshot import ASKS, RESUMABLE, RUNS_AN_ACTION, Next, Snapshot
from agentflow.machine.runtime.transition import halt, transition
from agentflow.machine.tables.program import Program
from agentflow.machine.tables.table import Row


@dataclass(frozen=True)
class Move:
    event: str
    before: Snapshot
    after: Snapshot
    # Each row that was read, by its number from 1, and whether it held.
    tried: list[tuple[int, Row, bool]]


class Simulation:
    def __init__(self, program: Program, context: Data, budget: float | None, sent: Iterable[Event]) -> None:
        """Raises `IllegalEvent` for one that the task could not receive where it then stands."""
        self.program, self.moves = program, list[Move]()
        self.history = [Snapshot(program.initial, context, budget_remaining=budget)]
        self.request: Request | None = None
        for event in (Event(events.TASK_RECEIVED), *sent):
            self._receive(event)

    @property
    def now(self) -> Snapshot:
        return self.history[-1]

    @property
    def action(self) -> str:
        """What would be running."""
        with suppress(Invalid):
            return Call(self.program, self.now).name() if self.now.next in RUNS_AN_ACTION else ""
        return ""

    @property
    def possible(self) -> list[str]:
        now, program = self.now, self.program
        if now.next == Next.ROW_ACTION:
            return [events.ACTION_DONE, *events.FAILURES]
        if now.next not in RESUMABLE:
            return [events.RETRY] if now.next == Next.RETRY else []
        return [
            name
            for name in program.events_in(now.state)
            if name not in events.DECISIONS or program.rows(now.state, name)
        ]

    def _receive(self, event: Event) -> None:
        before, read = self.now, list[tuple[int, bool]]()
        after = transition(self.program, before, event, self.history, self.action, tried=read)
        try:
            self.request = request_at(self.program, after) if after.next in ASKS else None
        except Invalid as error:
            self.history.append(after)
            self.request, after = None, halt(self.program, after, "gate_error", str(error))
        self.history.append(after)
        rows = self.program.table.rows
        self.moves.append(
            Move(event.name, before, after, [(n + 1, rows[n], held) for n, held in dict(read).items()])
        )
