"""The simulator and the engine, given the same events, pass through the same checkpoints."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentflow import NotPerformed, action, engine
from agentflow.engine.worker import timers
from agentflow.machine.actions.registration import registry
from agentflow.machine.errors import Refused
from agentflow.machine.events import Event
from agentflow.machine.runtime.simulation import Simulation
from agentflow.records.models import Task
from tests.support.inline import Frozen, advance, answer, context, states
from tests.support.tables import publish

ROWS = """
    INIT  | task_received   |                        |       | DRAFT
    DRAFT | done            |                        | draft | HOLD
    HOLD  | done            |                        | hold  | GATE
    HOLD  | budget_exceeded |                        |       | @cancelled
    GATE  | approve         |                        |       | WAIT
    GATE  | reject          |                        |       | FAILED
    GATE  | request_changes |                        |       | DRAFT
    WAIT  | go              |                        |       | PAY
    WAIT  | timeout         |                        |       | FAILED
    PAY   | done            | budget.remaining > 6.0 | pay   | WAIT
    PAY   | done            |                        | pay   | @completed
    PAY   | timeout         | retry_count < 1        |       | PAY
    FAILED | retry          | retry_count < 3        |       | HOLD
"""
SETTINGS = """
    backoff: 0
    states:
      GATE: {approval: {subject: [n], editable: [n], rules: [{when: context.n == 0, quorum: 0}]}}
      WAIT: {deadline: 1h, accepts: [memo]}
"""
DATA = st.sampled_from([{}, {}, {}, {"n": 0}, {"n": 2}, {"memo": "x"}])


@pytest.fixture
def reply(cast):
    """What the next call returns or raises."""
    replies = []
    for name, options in {
        "draft": {"effect": "none", "cost": 1},
        "hold": {"cost": 2},
        "pay": {"cost": 3, "needs_approval": True},
    }.items():

        def function(step, n: int = 1):
            if isinstance(result := replies.pop(), Exception):
                raise result from (TimeoutError() if str(result) == "timeout" else None)
            return result

        function.__name__ = name
        action(emits="done", **options)(function)
    publish(ROWS, SETTINGS)
    return replies.append


def settled(task):
    """The task once it needs an event, and the attempt that it has begun, if any."""
    while (task := Task.objects.get(pk=task.pk)).due_at:
        if (frozen := Frozen(task)).turn:
            frozen.worker.may_go_on = lambda: False
            return Task.objects.get(pk=task.pk), frozen
    return task, None


@settings(max_examples=60)
@given(
    st.sampled_from([2, 5, 7, 20]),
    st.lists(st.tuples(st.sampled_from([0, 0, 0, 0, 1, 2]), DATA), min_size=6, max_size=16),
)
def test_the_simulator_does_what_the_engine_does(reply, cast, budget, picks):
    task, frozen = settled(engine.start("flow", {"n": 1}, budget=budget))
    sent = []

    def simulate(*more):
        return Simulation(task.program, registry, {"n": 1}, Decimal(budget), [*sent, *more])

    for pick, data in picks:
        if not (possible := simulate().possible):
            break
        name = possible[pick % len(possible)]
        try:
            simulate(event := Event(name, data))
        except Refused:
            event = None
        try:
            if frozen:
                reply(data if name == "done" else NotPerformed(name))
                frozen.thaw()
            elif name == "timeout":
                advance(3700)
                assert timers.fire_deadlines()
            elif name == "retry":
                engine.retry(task, reason="r")
            elif name == "go":
                engine.send_event(task, name, data=data)
            else:
                answer(task, cast.approver, name, edits=data if name == "approve" else None)
        except Refused:
            assert event is None
        else:
            assert event is not None
            sent.append(event)
        task, frozen = settled(task)
        simulation = simulate()
        assert ([each.state for each in simulation.history], simulation.now.context) == (
            states(task),
            context(task),
        )
        assert (simulation.now.cause, bool(simulation.action)) == (task.cause, bool(frozen))
        assert frozen or simulation.remaining == task.remaining
    if frozen:
        reply({})
        frozen.thaw()
    if not Task.objects.get(pk=task.pk).ended_at:
        engine.cancel(task, reason="r")


def test_it_offers_no_event_that_a_real_task_cannot_get(reply):
    program, done = engine.start("flow", {}).program, Event("done")
    offered = [Simulation(program, registry, {"n": 1}, None, sent).possible for sent in ([], [done, done])]
    assert offered == [["done", "error", "timeout"], ["approve", "reject", "request_changes"]]
