"""Steps that end together share a statement, and each is still written or fenced by itself."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import pytest
from django.db import connection, transaction

from agentflow import action, engine
from agentflow.engine import statement, steps
from agentflow.engine.change import lock_first
from agentflow.engine.scribe import store
from agentflow.records.models import Effect, Task
from agentflow.records.verify import verify
from tests.support.inline import Frozen, context
from tests.support.tables import publish


class Ended(BaseException):
    pass


@pytest.fixture(autouse=True)
def _flow(database):
    @action(emits="done", effect="idempotent")
    def first(step, text: str):
        return {"echo": text, "attempt": step.attempt}

    @action(emits="done")
    def second(step):
        pass

    publish(
        "INIT | task_received | | | A\nA | done | | first | B\nB | done | | second | @completed", "backoff: 0"
    )


def write_of(task):
    """Makes the task's next attempt, and returns the write that would record it."""

    def keep(write):
        raise Ended(write)

    frozen = Frozen(task)
    frozen.worker.write = keep
    with pytest.raises(Ended) as ended:
        steps.take(frozen.worker, frozen.turn)
    return ended.value.args[0]


def start(*texts):
    return [engine.start("flow", {"text": text}) for text in texts]


def effects(task):
    return list(Effect.objects.filter(task=task).order_by("position").values_list("status", flat=True))


def test_like_writes_are_one_statement_and_each_task_gets_its_own_rows(django_assert_num_queries):
    texts = ["plain", "\0 \ud800 ñ \\u0000", '"},"x":{"', "1.10"]
    tasks = start(*texts)
    writes = [write_of(task) for task in tasks]
    assert statement.in_groups(writes) == [writes]
    with django_assert_num_queries(1):
        assert statement.execute(*writes) == {task.pk for task in tasks}
    assert [context(task)["echo"] for task in tasks] == texts
    assert ([effects(task) for task in tasks], verify().problems) == ([["done", "started"]] * 4, [])


def test_a_task_that_was_changed_or_is_locked_is_left_out_whole_and_holds_up_no_other():
    cancelled, locked, free = tasks = start("a", "b", "c")
    writes = [write_of(task) for task in tasks]
    engine.cancel(cancelled, reason="r")

    def execute():
        with closing(connection):
            return statement.execute(*writes)

    with ThreadPoolExecutor(1) as thread, transaction.atomic():
        lock_first(Task.objects.filter(pk=locked.pk))
        assert thread.submit(execute).result(10) == {free.pk}
    assert [(effects(task), task.spans.count()) for task in tasks] == [
        (["started"], 0),
        (["started"], 0),
        (["done", "started"], 1),
    ]
    assert verify().problems == []


def test_no_write_begins_an_action_that_has_been_paused_meanwhile():
    writes = [write_of(task) for task in start("a", "b")]
    engine.pause("second", reason="r")
    assert statement.execute(*writes) == set()


@pytest.mark.parametrize("order", [1, -1])
def test_a_fenced_attempt_is_not_told_that_it_was_written_because_its_successor_was(order):
    [task] = start("a")
    current = write_of(task)
    stale = replace(current, member=current.member.replace(str(Task.objects.get().lease_token), str(uuid4())))
    assert dict(store([stale, current][::order])) == {stale: set(), current: {task.pk}}


def test_a_write_that_the_database_refuses_does_not_touch_those_of_another_kind():
    short, large = start("a", "b" * statement.LARGE)
    refused, good = write_of(short), write_of(large)
    refused.member = refused.member.replace('"state":"B"', '"state":null')
    assert dict(store([refused, good])) == {refused: set(), good: {large.pk}}
    assert (effects(short), effects(large)) == (["started"], ["done", "started"])
