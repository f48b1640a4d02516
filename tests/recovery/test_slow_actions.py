"""Actions that wait on a network, with and without a connection in hand."""

import time
from collections import Counter

import pytest
from django.db import connection
from django.db.models.functions import Now

from agentflow import engine
from agentflow.accounts.models import Mail
from agentflow.ops.demo.mailbox import serving
from agentflow.records.models import Effect, Task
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
        ("ask_in_transaction", POOL, POOL),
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
        "INIT | task_received | | | A\nA | done | | read_store_and_ask | B\nB | done | | charge_once | G\n"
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
    start_held(provider, "query_and_ask", POOL)
    worker(lease_seconds=15)
    until(lambda: len(provider.requests) == POOL)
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


def test_after_a_restart_of_the_database_actions_do_not_stall_on_its_broken_connections(
    worker, provider, postgres
):
    start_held(provider, "query_and_ask", POOL)
    worker(lease_seconds=15)
    until(lambda: len(provider.requests) == POOL)
    assert_all_complete_at_the_first_attempt(provider)
    connection.close()
    connection.close_pool()
    postgres.stop()
    postgres.start()
    task = reaches(engine.start("flow", {"url": provider.url}), "running", "completed")
    assert reaches(task, "completed", seconds=3).effects.get().attempts == 1


@pytest.mark.parametrize("slow", ["ask_in_transaction", "query_read_store_and_ask_async"])
def test_in_a_project_with_no_pool_each_action_connects_by_itself(worker, provider, slow):
    start_held(provider, slow, POOL + 5)
    worker(actions="tests.support.provider_actions,tests.support.no_pool", lease_seconds=15)
    until(lambda: len(provider.requests) == POOL + 5)
    assert_all_complete_at_the_first_attempt(provider)
    until(lambda: connections_open() < 15, seconds=5)


def test_sigterm_lets_those_that_wait_for_a_connection_finish_and_begins_no_others(worker, provider):
    start_held(provider, "ask_in_transaction", 30)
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
