from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import OperationalError, connection, transaction

from agentflow import action, engine
from agentflow.engine.effects import effect_plan
from agentflow.engine.execution import steps
from agentflow.engine.execution.claim import claim
from agentflow.records.models import Effect, Task
from agentflow.records.verify import verify
from agentflow.testing.flows import InlineWorker
from tests.support.inline import Frozen, context, run
from tests.support.tables import one_step, publish

TWO_STEPS = "INIT | task_received | | | A\nA | done | | call | B\nB | done | | second | @completed"


@pytest.fixture
def calls():
    made = []

    @action(emits="done")
    def call(step, n):
        made.append(n)
        return {"echo": n}

    @action(emits="done")
    def second(step, n):
        made.append(f"second {n}")

    return made


def start(*numbers, workflow="flow"):
    return [engine.start(workflow, {"n": n}) for n in numbers]


def statuses():
    return list(Task.objects.order_by("created_at").values_list("status", flat=True))


def test_a_claim_is_one_read_and_one_write_and_a_further_step_is_one_write(calls, django_assert_num_queries):
    publish(TWO_STEPS)
    start(0, 1)
    worker = InlineWorker()
    worker.run_one()
    with django_assert_num_queries(4):  # With BEGIN and COMMIT
        turn = claim(worker)
    with django_assert_num_queries(1):
        assert steps.run_step(worker, turn)


def test_any_text_comes_through_the_write(calls):
    one_step("call")
    texts = ["\0 \ud800 ñ \\u0000", '"},"x":{"', "1.10"]
    assert ([context(run(task))["echo"] for task in start(*texts)], verify().problems) == (texts, [])


def test_workflows_take_turns_and_within_one_the_oldest_goes_first(calls):
    for name in ("busy", "other"):
        publish("INIT | task_received | | | A\nA | done | | call | @completed", name=name)
    start(1, 2, 3, workflow="busy"), start("a", "b", workflow="other")
    run()
    assert calls == [1, "a", 2, "b", 3]


def test_a_task_whose_turn_is_over_keeps_its_place(calls):
    publish(TWO_STEPS)
    start(1, 2)
    worker = InlineWorker()
    worker.may_go_on = lambda: False
    worker.run()
    assert calls == [1, "second 1", 2, "second 2"]


def test_a_task_that_is_locked_is_passed_over(calls):
    one_step("call")
    held, _ = start(0, 1)

    def work():
        with closing(connection):
            run()

    with ThreadPoolExecutor(1) as thread, transaction.atomic(), engine.locked(held):
        thread.submit(work).result(10)
    assert statuses() == ["queued", "completed"]


@pytest.mark.parametrize("hold_back", [engine.pause, lambda *a, **o: engine.set_limits(*a, rate="1/d", **o)])
def test_a_step_heeds_a_pause_or_a_limit_that_came_during_the_one_before(calls, hold_back, caplog):
    publish(TWO_STEPS)
    frozen = [Frozen(task) for task in start(1, 2)]
    hold_back("second", reason="r")
    with caplog.at_level("INFO"):
        assert None in [each.thaw() for each in frozen]
    assert "stored under the task's lock" in caplog.text
    assert Effect.objects.filter(action="second").count() == (hold_back is not engine.pause)


def test_a_task_that_the_engine_trips_over_takes_no_other_with_it(calls, monkeypatch):
    one_step("call")
    _, broken, _ = start(0, 1, 2)
    plan = effect_plan.plan
    monkeypatch.setattr(effect_plan, "plan", lambda u, *more: 1 / 0 if u.task == broken else plan(u, *more))
    run()
    assert (statuses(), calls) == (["completed", "failed", "completed"], [0, 2])


def test_a_claim_whose_commit_goes_unanswered_leaves_nothing_in_doubt(calls, monkeypatch):
    one_step("call")
    start(0)
    commit, worker = connection.commit, InlineWorker()

    def lose_reply():
        monkeypatch.undo()
        commit()
        raise OperationalError("server closed the connection")

    monkeypatch.setattr(connection, "commit", lose_reply)
    with pytest.raises(OperationalError):
        claim(worker)
    assert Effect.objects.get().status == "not_performed"
    run()
    assert (statuses(), calls) == (["completed"], [0])
