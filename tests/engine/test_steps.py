import asyncio
import sys
from datetime import date
from typing import Annotated

import pytest
from django.db import connection
from django.db.models import Sum
from django.db.models.functions import Length
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from pydantic import AfterValidator

from agentflow import File, NotPerformed, Outcome, action, engine
from agentflow.examples.models import Report
from agentflow.machine.actions.registration import registry
from agentflow.machine.errors import Conflict, Invalid
from agentflow.records.models import Checkpoint, Span, Task
from agentflow.records.verify import verify
from tests.support.inline import Frozen, advance, context, run, states
from tests.support.tables import one_step, publish


def test_an_action_sees_only_its_parameters_and_its_result_is_merged():
    @action(emits="done", effect="none")
    def double(step, n: int, day: date):
        with step.span("inner") as span:
            span["n"] = n
        return {"n": n * 2, "day": day, "odd": float("nan"), "seen": [step.thread_id, step.attempt]}

    one_step("double")
    task = run(engine.start("flow", {"n": 2, "day": "2026-01-02", "text": "a\0\ud800"}, thread_id="t"))
    assert context(task) == {"n": 4, "day": "2026-01-02", "text": "a\0\ud800", "odd": None, "seen": ["t", 1]}
    outer, inner = Span.objects.order_by("started_at")
    assert (inner.parent_id, inner.attributes, outer.name) == (outer.pk, {"n": 2}, "double")
    assert outer.attributes["notes"] == ["result.odd was nan and is stored as null."]
    assert task.audit.get(action="done").trace_id == outer.trace_id


def test_an_action_cannot_change_the_context_through_its_arguments():
    @action(emits="done")
    def meddle(step, items):
        items.append("x")

    one_step("meddle")
    task = run(engine.start("flow", {"items": []}))
    assert (context(task), task.effects.get().arguments, verify().problems) == (
        {"items": []},
        {"items": []},
        [],
    )


def test_an_async_action_can_use_files_and_choose_its_event():
    @action(emits=["done", "other"], effect="none")
    async def copy(step):
        await asyncio.sleep(0)
        file = step.save_file("a.txt", "é")
        return Outcome("other", {"file": file, "text": file.read().decode()})

    one_step("copy", "WORK | other | | | @cancelled")
    task = run(engine.start("flow", {}))
    assert (task.status, context(task)["text"], File.of(context(task)["file"]).content_type) == (
        "cancelled",
        "é",
        "text/plain",
    )


def test_a_step_is_one_statement_holding_its_result_its_transition_and_the_next_intent():
    @action(emits="done")
    def call(step, n: int):
        return {"n": n + 1}

    publish("INIT | task_received | | | W\nW | done | context.n < 6 | call | W\nW | done | | | @completed")
    frozen = Frozen(engine.start("flow", {"n": 0}))
    for _ in range(6):
        with CaptureQueriesContext(connection) as queries:
            turn = frozen.thaw()
        assert len(queries) == 1
    assert (turn, Task.objects.get().status) == (None, "completed")


def test_a_transition_its_checkpoint_and_its_audit_commit_together_or_not_at_all():
    @action(emits="done", effect="none")
    def fail(step):
        raise ValueError

    one_step("fail")
    task = run(engine.start("flow", {}))
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE agentflow_auditentry ADD CONSTRAINT refuse CHECK (action <> 'retry')")
        try:
            with pytest.raises(Exception, match="refuse"):
                engine.retry(task, reason="again")
        finally:
            cursor.execute("ALTER TABLE agentflow_auditentry DROP CONSTRAINT refuse")
    assert (run(task).status, Checkpoint.objects.count(), verify().problems) == ("failed", 3, [])


def test_storage_grows_with_what_changed():
    @action(emits="done", effect="none")
    def append(step, log: list[str]):
        return {"log": [*log, f"{len(log):01000}"]}

    publish(
        "INIT | task_received | | | W\nW | done | size(context.log) < 100 | append | W\nW | done | | | @completed"
    )
    task = run(engine.start("flow", {"log": []}))
    assert task.base_sequence < task.sequence
    assert context(task)["log"] == [f"{n:01000}" for n in range(100)]
    assert Checkpoint.objects.aggregate(size=Sum(Length("delta")))["size"] < 130_000
    assert verify().problems == []


def test_backoff_is_a_jittered_timer_in_the_database():
    @action(emits="done", effect="none")
    def flaky(step):
        if step.attempt < 3:
            raise TimeoutError

    publish(
        "INIT | task_received | | | W\nW | done | | flaky | @completed\nW | timeout | retry_count < 5 | | W",
        "backoff: 100s",
    )
    tasks = [engine.start("flow", {}) for _ in range(5)]
    for expected in (100, 200):
        waits = [(run(task).due_at - timezone.now()).total_seconds() for task in tasks]
        assert all(0.7 * expected < wait < 1.25 * expected for wait in waits)
        assert max(waits) - min(waits) > 0.5
        advance(1.25 * expected)
    assert {run(task).status for task in tasks} == {"completed"}


@pytest.mark.parametrize(
    ("error", "cause"),
    [(ValueError("no\0"), "error"), (TimeoutError("slow"), "timeout"), (SystemExit(3), "error")],
)
def test_a_failure_with_no_row_fails_the_task_with_the_reason_and_a_retry_resumes_there(error, cause):
    calls = []

    @action(emits="done", effect="none")
    def first(step):
        calls.append("first")

    @action(emits="done", effect="none")
    def second(step):
        calls.append("second")
        if len(calls) == 2:
            raise error

    publish("INIT | task_received | | | A\nA | done | | first | B\nB | done | | second | @completed")
    task = run(engine.start("flow", {}))
    assert (task.status, task.state, task.cause, task.recoverable) == ("failed", "B", cause, True)
    assert task.reason.startswith(type(error).__name__)
    assert "Traceback" in Span.objects.get(failed=True).attributes["traceback"]
    assert run(engine.retry(task, reason="mended")).status == "completed"
    assert calls == ["first", "second", "second"]


def test_a_retry_is_refused_without_a_reason_when_stale_and_once_the_task_is_terminal():
    @action(emits="done", effect="none")
    def fail(step):
        sys.exit(1)

    one_step("fail", settings="max_retries: 1")
    task = run(engine.start("flow", {}))
    with pytest.raises(Invalid, match="reason"):
        engine.retry(task, reason=" ")
    with pytest.raises(Conflict, match="moved on"):
        engine.retry(task, reason="again", sequence=task.sequence - 1)
    task = run(engine.retry(task, reason="again", sequence=task.sequence))
    assert (task.status, task.recoverable) == ("failed", False)
    with pytest.raises(Conflict):
        engine.retry(task, reason="again")
    assert states(task) == ["INIT", "WORK", "WORK", "WORK", "WORK"]


def test_a_database_effect_commits_with_its_step_or_not_at_all():
    @action(emits="done", effect="database")
    def write(step):
        Report.objects.create(key=step.key, quarter=step.attempt)
        if step.attempt == 1:
            raise ValueError

    one_step("write", "WORK | error | retry_count < 1 | | WORK")
    effect = run(engine.start("flow", {})).effects.get()
    assert (effect.status, effect.attempts, Report.objects.get().quarter) == ("done", 2, 2)


def test_arguments_of_the_wrong_type_fail_before_any_intent():
    @action(emits="done")
    def pay(step, amount: int): ...

    publish("INIT | task_received | | | W | set: {amount: \"'x'\"}\nW | done | | pay | @completed")
    task = run(engine.start("flow", {}))
    assert (task.cause, task.effects.count()) == ("error", 0)
    assert "amount: Write a whole number" in task.reason


def test_a_worker_that_lacks_the_action_leaves_the_task():
    @action(emits="done", effect="none")
    def new(step): ...

    one_step("new")
    task = engine.start("flow", {})
    del registry["new"]
    assert run(task).status == "queued"
    registry["new"] = new
    assert run(task).status == "completed"


def test_cost_is_reserved_once_and_returned_if_not_performed():
    @action(emits="done", cost=3)
    def buy(step):
        if step.attempt == 1:
            raise NotPerformed

    one_step("buy", "WORK | error | retry_count < 1 | | WORK")
    assert run(engine.start("flow", {}, budget=3)).spent == 3
    poor = run(engine.start("flow", {}, budget=2))
    assert (poor.cause, poor.spent, poor.effects.count()) == ("budget_exceeded", 0, 0)


def test_one_task_that_the_engine_cannot_advance_does_not_hold_up_the_rest():
    @action(emits="done", effect="none")
    def picky(step, n: Annotated[int, AfterValidator(lambda n: 1 // n)]): ...

    publish("INIT | task_received | | | W\nW | done | | picky | @completed | with: {n: context.m}")
    bad, good = engine.start("flow", {"m": 0}), engine.start("flow", {"m": 1})
    assert (run(bad).cause, run(bad).recoverable, run(good).status) == ("engine_error", True, "completed")
