from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from django.db import OperationalError, connection, transaction

from agentflow import action, engine
from agentflow.engine import change, claiming, fates, steps
from agentflow.engine.claiming import Room
from agentflow.records.models import Effect, Task
from agentflow.testing.flows import InlineWorker
from tests.support.inline import answer, run
from tests.support.processes import until
from tests.support.tables import one_step, publish


@pytest.fixture
def calls():
    made = []

    @action(emits="done")
    def call(step, n: int):
        made.append(n)

    @action(emits="done", key=lambda n: n)
    def call_once(step, n: int):
        made.append(n)

    return made


@pytest.fixture
def host():
    return InlineWorker()


def start(*numbers):
    return [engine.start("flow", {"n": n}) for n in numbers]


def statuses():
    return list(Task.objects.order_by("created_at").values_list("status", flat=True))


def test_the_tasks_due_longest_are_claimed_in_one_write(calls, host, django_assert_num_queries):
    one_step("call")
    tasks = start(0, 1, 2, 3, 4)
    claiming.claim_together(host.worker_id, Room(but=[task.pk for task in tasks]))
    with django_assert_num_queries(4):  # BEGIN, the read, the write and COMMIT
        claims = claiming.claim_together(host.worker_id, Room(3, but=[tasks[1].pk]))
    assert statuses() == ["running", "queued", "running", "running", "queued"]
    for turn in claims.turns:
        steps.run(host, turn)
    assert calls == [0, 2, 3]


def test_tasks_with_one_key_are_never_claimed_together(calls, host):
    one_step("call_once")
    tasks = start(7, 7)
    claims = claiming.claim_together(host.worker_id, Room(5))
    assert (claims.turns, claims.apart, Effect.objects.count()) == ([], tasks, 0)
    run()
    assert (statuses(), calls) == (["completed", "completed"], [7])


@pytest.mark.parametrize("connections", [0, 2])
def test_database_actions_with_no_connection_to_spare_stay_queued_and_hold_up_no_others(
    calls, host, connections
):
    @action(emits="done", effect="database")
    def save(step):
        pass

    one_step("save")
    start(0, 1, 2)
    one_step("call")
    start(3)
    claiming.claim_together(host.worker_id, Room(4 if connections else 1, connections))
    assert statuses() == ["running"] * connections + ["queued"] * (3 - connections) + ["running"]


def test_a_task_that_the_engine_trips_over_takes_no_other_with_it(calls, host, monkeypatch):
    one_step("call")
    _, broken, _ = start(0, 1, 2)
    plan = fates.plan
    monkeypatch.setattr(fates, "plan", lambda c, *more: 1 / 0 if c.task == broken else plan(c, *more))
    claims = claiming.claim_together(host.worker_id, Room(5))
    assert (claims.turns, Effect.objects.count()) == ([], 0)
    for task in claims.apart:
        steps.run(host, claiming.claim_alone(host.worker_id, task.pk))
    assert (statuses(), calls) == (["completed", "failed", "completed"], [0, 2])


def test_a_claim_whose_commit_goes_unanswered_leaves_nothing_in_doubt(calls, host, monkeypatch):
    one_step("call")
    start(0, 1, 2)
    commit = connection.commit

    def lose_reply():
        monkeypatch.undo()
        commit()
        raise OperationalError("server closed the connection")

    monkeypatch.setattr(connection, "commit", lose_reply)
    with pytest.raises(OperationalError):
        claiming.claim_together(host.worker_id, Room(5))
    assert [effect.status for effect in Effect.objects.all()] == ["not_performed"] * 3
    run()
    assert (statuses(), sorted(calls)) == (["completed"] * 3, [0, 1, 2])


@pytest.fixture
def gated(calls):
    publish("INIT | task_received | | | G\nG | approve | | call | @completed\nG | reject | | | @cancelled")
    return start(1)[0]


@contextmanager
def awaited(host, task):
    """A worker that has had notice of the task, and is waiting for its lock."""

    def claim():
        with closing(connection):
            return claiming.claim_once_unlocked(host.worker_id, task.pk, Room())

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(*) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0] or claims.done()

    with ThreadPoolExecutor(1) as thread, transaction.atomic():
        change.lock_first(Task.objects.filter(pk=task.pk))
        claims = thread.submit(claim)
        until(is_waiting)
        yield claims


@pytest.fixture
def patient(monkeypatch):
    monkeypatch.setattr(claiming, "PATIENCE", "30s")
    monkeypatch.setattr(claiming, "_once_unlocked", change.Lock(claiming._awaited))


@pytest.mark.parametrize("commits", [True, False])
def test_a_worker_with_notice_takes_the_task_only_if_the_decision_commits(
    gated, calls, host, cast, patient, commits
):
    with awaited(host, gated) as claims:
        answer(gated, cast.approver)
        assert not claims.done()
        transaction.set_rollback(not commits)
    for turn in claims.result().turns:
        steps.run(host, turn)
    assert (statuses(), calls) == ((["completed"], [1]) if commits else (["waiting"], []))


def test_a_worker_does_not_wait_long_for_a_command(gated, host, cast):
    with awaited(host, gated) as claims:
        answer(gated, cast.approver)
        assert claims.result(10).found == 0
    assert run(gated).status == "completed"


def test_a_notice_cannot_start_a_paused_action_or_one_that_is_running(gated, host, cast):
    answer(gated, cast.approver)
    engine.pause("call", reason="r")
    assert claiming.claim_once_unlocked(host.worker_id, gated.pk, Room()).turns == []
    engine.resume("call", reason="r")
    assert [len(claiming.claim_once_unlocked(host.worker_id, gated.pk, Room()).turns) for _ in range(2)] == [
        1,
        0,
    ]


def test_notice_is_given_only_of_a_task_that_falls_due_in_the_commands_own_commit(gated, cast, monkeypatch):
    notices, [rejected, joined] = [], start(2, 3)
    monkeypatch.setattr(change, "give_notice", notices.append)
    answer(gated, cast.approver)
    answer(rejected, cast.approver, "reject")
    with transaction.atomic():
        answer(joined, cast.approver)
    assert notices == [gated.pk]
