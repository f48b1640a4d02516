"""Actions that wait on a network, with and without a connection in hand."""

import time
from collections import Counter
from contextlib import closing

import pytest
from django.db import connection
from django.db.models.functions import Now
from django.utils import timezone

from agentflow import engine
from agentflow.accounts.models import Mail
from agentflow.ops.demo.mailbox import serving
from agentflow.records.models import Effect, StoreItem, Task
from tests.support.processes import reaches, until
from tests.support.tables import one_step, publish

POOL = 20


class Inbox:
    async def handle_DATA(self, server, session, envelope):
        return "250 OK"


def start_held(provider, action, count):
    one_step(action)
    provider.script = ["hold"] * count
    return [engine.start("flow", {"url": provider.url}) for _ in range(count)]


def use_up_the_pool(worker, provider, waiting=0):
    start_held(provider, "query_and_ask", POOL + waiting)
    worker(lease_seconds=15)
    until(lambda: len(provider.requests) == POOL)


def connections_open():
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
        return cursor.fetchone()[0]


def assert_all_complete_at_the_first_attempt(provider):
    provider.release.set()
    until(lambda: not Task.objects.filter(status__in=["queued", "running"]).exists())
    assert set(Effect.objects.values_list("status", "attempts")) == {("done", 1)}


@pytest.mark.parametrize(
    ("slow", "at_once", "holding"),
    [
        ("charge_blindly", 40, 0),
        ("read_store_and_ask", 40, 0),
        ("read_file_and_ask", 40, 0),
        ("query_close_and_ask", 40, POOL),  # The pool keeps what it has opened for a while.
        ("query_and_ask", POOL, POOL),
        ("query_read_store_and_ask_async", POOL, POOL),
        ("ask_in_transaction", 10, 10),
    ],
)
def test_a_worker_full_of_them_keeps_up_deadlines_and_mail(worker, provider, cast, slow, at_once, holding):
    start_held(provider, slow, 41)
    publish(
        "INIT | task_received | | | G\nG | approve | | | @completed\nG | timeout | | | @cancelled",
        name="asking",
    )
    with serving(Inbox()) as port:
        worker("--concurrency", 40, email_url=f"smtp://127.0.0.1:{port}", lease_seconds=15)
        until(lambda: len(provider.requests) == at_once)
        asking = engine.start("asking", {})
        until(lambda: Mail.objects.exclude(sent_at=None).count() == 2, seconds=5)
        Task.objects.filter(pk=asking.pk).update(deadline=Now())
        reaches(asking, "cancelled", seconds=3)
    assert (len(provider.requests), connections_open() < holding + 20) == (at_once, True)
    assert_all_complete_at_the_first_attempt(provider)


def test_with_the_pool_used_up_other_tasks_reach_their_gates_and_use_the_store(worker, provider, cast):
    start_held(provider, "query_and_ask", POOL + 1)
    publish(
        "INIT | task_received | | | A\nA | done | | read_store_and_ask | B\nB | done | | charge_once | C\n"
        "C | done | | read_store_on_a_thread | G\n"
        "G | approve | | | @completed",
        name="asking",
    )
    worker(lease_seconds=15)
    until(lambda: len(provider.requests) == POOL)
    provider.script = []
    assert (
        reaches(engine.start("asking", {"url": provider.url, "order": 1}), "waiting", seconds=5).state == "G"
    )


def test_the_wait_for_a_connection_does_not_count_against_the_timeout(worker, provider):
    use_up_the_pool(worker, provider)
    for action in ("count_quickly", "count_quickly_async", "save_quickly"):
        one_step(action)
        reaches(engine.start("flow", {}), "running")
    time.sleep(1.6)
    assert Counter(Task.objects.values_list("status", flat=True)) == {"running": POOL + 3}
    assert_all_complete_at_the_first_attempt(provider)
    assert not Task.objects.filter(audit__action="timeout").exists()


def test_an_action_that_waits_in_vain_is_told_why(worker, provider):
    start_held(provider, "query_and_ask", POOL)
    child = worker(actions="tests.support.provider_actions,tests.support.short_wait", lease_seconds=15)
    until(lambda: len(provider.requests) == POOL)
    one_step("count_quickly")
    assert "Other actions hold all 20" in reaches(engine.start("flow", {}), "in_doubt").reason
    assert "has waited 1 s for a connection" in child.output


def test_an_attempt_that_has_overrun_does_not_wait_for_a_connection_to_make_its_effect_later(
    worker, provider
):
    use_up_the_pool(worker, provider)
    one_step("overrun_query_and_ask")
    task = engine.start("flow", {"url": provider.url})
    assert until(task.audit.filter(action="late_action").first, seconds=8).result == "failed"
    assert len(provider.requests) == POOL


def test_a_repeat_does_not_wait_for_a_connection_until_the_provider_has_forgotten_its_key(worker, provider):
    publish(
        "INIT | task_received | | | A\nA | done | | query_and_ask_again | @completed\nA | error | | | B\n"
        "B | again | | | A",
        name="repeating",
    )
    provider.script = ["drop"]
    task = engine.start("repeating", {"url": provider.url})
    worker(lease_seconds=15)
    reaches(task, "waiting")
    start_held(provider, "query_and_ask", POOL)
    until(lambda: len(provider.requests) == POOL + 1)
    engine.send_event(task, "again")
    effect = until(task.effects.filter(attempts=2, status="unknown").first, seconds=12)
    assert (timezone.now() - effect.started_at).total_seconds() < 8
    assert provider.requests.count(effect.key) == 1


def test_a_backlog_of_database_actions_stays_queued_for_any_worker_and_holds_up_no_others(worker, provider):
    start_held(provider, "ask_in_transaction", 70)
    worker(lease_seconds=15)
    until(lambda: len(provider.requests) == 10)
    one_step("look")
    reaches(engine.start("flow", {}), "completed", seconds=5)
    worker(lease_seconds=15)
    until(lambda: len(provider.requests) == 20)
    assert Task.objects.filter(status="queued").count() == 50


def test_a_worker_leaves_an_action_queued_while_that_action_waits_there_for_a_connection(worker, provider):
    use_up_the_pool(worker, provider, waiting=1)
    time.sleep(1.5)
    provider.script, left = [], engine.start("flow", {"url": provider.url})
    one_step("look")
    reaches(engine.start("flow", {}), "completed", seconds=5)
    assert reaches(left, "queued", seconds=0).attempt == 0
    assert_all_complete_at_the_first_attempt(provider)


def test_steps_that_end_while_their_tasks_are_locked_hold_up_no_deadline(worker, provider):
    tasks = start_held(provider, "charge_blindly", POOL)
    publish("INIT | task_received | | | W\nW | never | | | @completed\nW | timeout | | | @cancelled")
    timer = engine.start("flow", {})
    worker(lease_seconds=15)
    until(lambda: len(provider.requests) == POOL)
    with closing(connection.copy()) as other, other.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("SELECT FROM agentflow_task WHERE id = ANY(%s) FOR UPDATE", [[t.pk for t in tasks]])
        provider.release.set()
        time.sleep(1)
        Task.objects.filter(pk=timer.pk).update(deadline=Now())
        reaches(timer, "cancelled", seconds=3)
        cursor.execute("COMMIT")
    assert_all_complete_at_the_first_attempt(provider)


def test_writes_that_wait_for_a_key_of_the_store_leave_it_open_to_others(worker, provider):
    start_held(provider, "hold_the_key", 1)
    worker(lease_seconds=15)
    until(lambda: provider.requests)
    one_step("write_the_key")
    writers = [reaches(engine.start("flow", {}), "running") for _ in range(8)]
    one_step("read_file_and_ask")
    reaches(engine.start("flow", {"url": provider.url}), "completed", seconds=5)
    assert [reaches(task, "running", seconds=0) for task in writers] == writers
    assert_all_complete_at_the_first_attempt(provider)
    assert StoreItem.objects.get(namespace="shared").value == "later"


def test_after_a_restart_of_the_database_actions_do_not_stall_on_its_broken_connections(
    worker, provider, postgres
):
    use_up_the_pool(worker, provider)
    assert_all_complete_at_the_first_attempt(provider)
    connection.close()
    connection.close_pool()
    postgres.stop()
    postgres.start()
    task = reaches(engine.start("flow", {"url": provider.url}), "running", "completed")
    assert reaches(task, "completed", seconds=3).effects.get().attempts == 1


@pytest.mark.parametrize("slow", ["query_and_ask", "query_read_store_and_ask_async"])
def test_in_a_project_with_no_pool_each_action_connects_by_itself(worker, provider, slow):
    start_held(provider, slow, POOL + 5)
    worker(actions="tests.support.provider_actions,tests.support.no_pool", lease_seconds=15)
    until(lambda: len(provider.requests) == POOL + 5)
    assert_all_complete_at_the_first_attempt(provider)
    until(lambda: connections_open() < 15, seconds=5)


def test_sigterm_lets_those_that_wait_for_a_connection_finish_and_begins_no_others(worker, provider):
    start_held(provider, "query_and_ask", 30)
    child = worker("--concurrency", 25, lease_seconds=15)
    until(lambda: Task.objects.filter(status="running").count() == 25 and len(provider.requests) == POOL)
    child.process.terminate()
    until(lambda: "shut" in child.output.lower())
    provider.release.set()
    assert child.process.wait(30) == 0
    assert Counter(Task.objects.values_list("status", flat=True)) == {"completed": 25, "queued": 5}


def test_after_sigterm_a_task_goes_on_to_no_further_action(worker, provider):
    publish(
        "INIT | task_received | | | A\nA | done | | charge | B\nB | done | | ask_in_transaction | @completed"
    )
    provider.script = ["hold"]
    task, child = engine.start("flow", {"url": provider.url}), worker(lease_seconds=15)
    until(lambda: provider.requests)
    child.process.terminate()
    until(lambda: "shut" in child.output.lower())
    provider.release.set()
    assert child.process.wait(30) == 0
    assert (reaches(task, "queued", seconds=0).state, len(provider.requests)) == ("B", 1)


def test_tasks_that_go_on_to_a_database_action_wait_their_turn_queued_and_sigterm_begins_none(
    worker, provider
):
    publish(
        "INIT | task_received | | | A\nA | done | | look | B\nB | done | | ask_in_transaction | @completed"
    )
    provider.script = ["hold"] * 25
    for _ in range(25):
        engine.start("flow", {"url": provider.url})
    child = worker(lease_seconds=15)
    until(lambda: Task.objects.filter(state="B").count() == 25 and len(provider.requests) >= 10)
    child.process.terminate()
    until(lambda: "shut" in child.output.lower())
    provider.release.set()
    assert child.process.wait(30) == 0
    assert Counter(Task.objects.values_list("status", flat=True)) == {"completed": 10, "queued": 15}
