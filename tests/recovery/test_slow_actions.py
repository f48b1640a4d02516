"""Actions that wait on a network on a pool of threads, with and without a connection in hand."""

import time
from contextlib import closing

import pytest
from django.db import connection
from django.db.models.functions import Now

from agentflow import engine
from agentflow.ops.demo.mailbox import serving
from agentflow.records.models import Effect, Message, StoreItem, Task
from tests.support.processes import reaches, until
from tests.support.tables import one_step, publish

POOL = 20
THREADS = ("--pool", "threads")


class Inbox:
    async def handle_DATA(self, server, session, envelope):
        return "250 OK"


def start_held(provider, action, count):
    one_step(action)
    provider.script = ["hold"] * count
    return [engine.start("flow", {"url": provider.url}) for _ in range(count)]


def use_up_the_pool(worker, provider):
    start_held(provider, "query_and_ask", POOL)
    worker(*THREADS, lease_seconds=15)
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
    ("slow", "at_once"),
    [
        ("read_store_and_ask", 40),
        ("read_file_and_ask", 40),
        ("query_close_and_ask", 40),
        ("query_and_ask", POOL),
        ("query_read_store_and_ask_async", POOL),
        ("ask_in_transaction", 10),
    ],
)
def test_a_worker_full_of_them_keeps_up_deadlines_and_mail(worker, provider, cast, slow, at_once):
    start_held(provider, slow, 41)
    publish(
        "INIT | task_received | | | G\nG | approve | | | @completed\nG | timeout | | | @cancelled",
        name="asking",
    )
    with serving(Inbox()) as port:
        worker(*THREADS, "--concurrency", 40, email_url=f"smtp://127.0.0.1:{port}", lease_seconds=15)
        until(lambda: len(provider.requests) == at_once)
        asking = engine.start("asking", {})
        until(lambda: Message.objects.exclude(sent_at=None).count() == 2, seconds=5)
        Task.objects.filter(pk=asking.pk).update(deadline=Now())
        reaches(asking, "cancelled", seconds=3)
    assert (len(provider.requests), connections_open() < POOL + 20) == (at_once, True)
    assert_all_complete_at_the_first_attempt(provider)


def test_actions_that_use_the_orm_wait_their_turn_for_a_connection(worker, provider):
    start_held(provider, "query_and_ask", POOL + 10)
    worker(*THREADS)
    until(lambda: len(provider.requests) == POOL)
    time.sleep(2)  # Longer than a lease.
    assert_all_complete_at_the_first_attempt(provider)


def test_a_backlog_of_database_actions_stays_queued_for_any_worker_and_holds_up_no_others(worker, provider):
    start_held(provider, "ask_in_transaction", 70)
    worker(*THREADS, lease_seconds=15)
    until(lambda: len(provider.requests) == 10)
    one_step("look")
    reaches(engine.start("flow", {}), "completed", seconds=5)
    worker(*THREADS, lease_seconds=15)
    until(lambda: len(provider.requests) == 20)
    assert Task.objects.filter(status="queued").count() == 50


def test_steps_that_end_while_their_tasks_are_locked_hold_up_no_deadline(worker, provider):
    tasks = start_held(provider, "charge_blindly", POOL)
    publish("INIT | task_received | | | W\nW | never | | | @completed\nW | timeout | | | @cancelled")
    timer = engine.start("flow", {})
    worker(*THREADS, lease_seconds=15)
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
    worker(*THREADS, lease_seconds=15)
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
    worker(*THREADS, actions="tests.support.provider_actions,tests.support.no_pool", lease_seconds=15)
    until(lambda: len(provider.requests) == POOL + 5)
    assert_all_complete_at_the_first_attempt(provider)
    until(lambda: connections_open() < 20, seconds=5)
