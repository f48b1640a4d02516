"""What a task will do from where it stands, if each step that runs gives what it gave last time."""

from contextlib import suppress
from dataclasses import dataclass, field
from uuid import UUID

from agentflow.engine.effects import effect_plan, grants, ledger
from agentflow.engine.effects.effect_plan import Handling
from agentflow.engine.state import held_events
from agentflow.engine.state.update import TaskUpdate
from agentflow.machine import events
from agentflow.machine.actions.registration import registry
from agentflow.machine.actions.step import Outcome
from agentflow.machine.data.values import Data
from agentflow.machine.errors import Refused
from agentflow.machine.events import Event
from agentflow.machine.runtime.calls import Call
from agentflow.machine.runtime.snapshot import ASKS, RESUMABLE, RUNS_AN_ACTION, WAITS, Next, Snapshot
from agentflow.machine.runtime.transition import IllegalEvent, ask_again, transition
from agentflow.records.models import STANDING

MAX_STEPS = 200
_STOPS = (Handling.CONFLICT, Handling.NOT_APPROVED)


@dataclass(frozen=True)
class PreviewedStep:
    state: str
    # A `Fate` for an action; else "ask" at a gate or a question, "wait" for an event, "receive" for one
    # that is held, "children" or "fail".
    does: str
    # False once it rests on an earlier step or answer turning out as assumed.
    certain: bool
    action: str | None = None
    effect: UUID | None = None
    note: str = ""


@dataclass
class RetryPreview:
    state: str
    context: Data
    steps: list[PreviewedStep] = field(default_factory=list)
    # The gates that will ask.
    approvals: list[str] = field(default_factory=list)
    # For each effect that stands: its id, its action and its fate.
    effects: list[Data] = field(default_factory=list)
    # The outside events that it goes back past, and applies again: the id, name and sender of each.
    events: list[Data] = field(default_factory=list)


def preview_steps(update: TaskUpdate) -> RetryPreview:
    walk = _Walk(update)
    now: Snapshot | None = update.snapshot
    while now and now.next in RESUMABLE and len(walk.result.steps) < MAX_STEPS:
        state = now.state
        try:
            now = walk.past(now)
        except Refused as refusal:
            if walk.certain:
                walk.result.steps.append(
                    PreviewedStep(state, "fail", True, note=update.secrets.scrub_message(str(refusal)))
                )
            break
    met = {step.effect: step.does for step in walk.result.steps}
    standing = update.task.effects.filter(status__in=STANDING).order_by("position")
    walk.result.effects = [
        {"id": pk, "action": action, "fate": met.get(pk, Handling.KEEP)}
        for pk, action in standing.values_list("pk", "action")
    ]
    walk.result.events = [{"id": e.event_id, "name": e.name, "by": e.by} for e in update.undone_events]
    return walk.result


class _Walk:
    def __init__(self, update: TaskUpdate) -> None:
        self.update, self.program = update, update.program
        self.result, self.certain = RetryPreview(update.snapshot.state, update.snapshot.context), True
        self.held = [record.event for record in held_events.held(update.write)]
        self.guessed: set[tuple[str, Next]] = set()
        names = update.task.checkpoints.order_by("sequence").values_list("event", flat=True)
        self.history = list(update.history)
        self.precedents = {
            _place(before): Event(name, self._brought(before, name, after))
            for before, after, name in zip(update.history, update.history[1:], names[1:], strict=False)
            if before.next in RESUMABLE and name not in events.SETBACKS and name in self._events_at(before)
        }

    def past(self, now: Snapshot) -> Snapshot | None:
        """None where there is no telling what follows."""
        after = (
            self._act(Call(self.program, now))
            if now.next in RUNS_AN_ACTION
            else self._after(now, self._wait(now))
        )
        self.history += [after] if after else []
        return after

    def _after(self, now: Snapshot, event: Event | None, ran: str = "") -> Snapshot | None:
        return transition(self.program, now, event, self.history, ran) if event else None

    def _brought(self, before: Snapshot, name: str, after: Snapshot) -> Data:
        """What the event merged into the context. An approver is not assumed to edit again."""
        by_rows = {key for _, row in self.program.rows(before.state, name) for key in row.sets}
        changed = {key: value for key, value in after.context.items() if before.context.get(key) is not value}
        return {} if name == events.APPROVE else {k: v for k, v in changed.items() if k not in by_rows}

    def _events_at(self, now: Snapshot) -> list[str]:
        return [events.ACTION_DONE] if now.next == Next.ROW_ACTION else self.program.events_in(now.state)

    def _act(self, call: Call) -> Snapshot | None:
        now = call.snapshot
        if call.name() not in registry:
            return None
        plan = effect_plan.plan(self.update, call, self.history, assumed=self.result.approvals)
        if plan.objection and grants.can_ask(self.update, now, plan.objection):
            self.guessed.discard((plan.objection.gate, Next.GATE))
            return ask_again(now, plan.objection.gate, plan.objection.keys)
        run = now.runs.get(plan.action.name, 0) + 1
        met = ledger.latest(self.update, plan.action.name, run) or (
            plan.effect if plan.effect.attempts else None
        )
        self.result.steps.append(
            PreviewedStep(
                now.state, plan.handling, self.certain, plan.action.name, met.pk if met else None, plan.why
            )
        )
        if plan.handling in _STOPS:
            return None
        if plan.handling == Handling.KEEP:
            outcome = ledger.outcome_of(plan.effect)
            return self._after(now, call.event_for(outcome) if outcome else None, plan.action.name)
        event = self._assume(now, call.event_for(Outcome("".join(plan.action.emits[:1]))))
        return self._after(now, event, plan.action.name)

    def _wait(self, now: Snapshot) -> Event | None:
        if now.next == Next.START:
            return Event(events.TASK_RECEIVED)
        for event in self.held if now.next in WAITS else ():
            with suppress(IllegalEvent):
                self._after(now, event)
                self.held.remove(event)
                self.result.steps.append(PreviewedStep(now.state, "receive", self.certain, note=event.name))
                return event
        self.result.steps.append(
            PreviewedStep(now.state, "ask" if now.next in ASKS else now.next.value, self.certain)
        )
        if now.next == Next.GATE:
            self.result.approvals.append(now.state)
        hoped_for = (name for name in self.program.events_in(now.state) if name not in events.SETBACKS)
        name = next(hoped_for, None)
        return self._assume(now, Event(name)) if name else None

    def _assume(self, now: Snapshot, otherwise: Event) -> Event | None:
        self.certain = False
        if precedent := self.precedents.pop(_place(now), None):
            return precedent
        if (now.state, now.next) in self.guessed:
            return None
        self.guessed.add((now.state, now.next))
        return otherwise


def _place(snapshot: Snapshot) -> tuple[object, ...]:
    return snapshot.state, snapshot.next, snapshot.row, *sorted(snapshot.runs.items())
