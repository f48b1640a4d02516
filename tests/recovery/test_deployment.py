"""Several workers, as a deployment has them. Set RABBITMQ_URL to an empty broker of your own to try that too."""

import os
import signal
from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection

from agentflow import engine
from agentflow.accounts.models import Mail
from agentflow.ops.demo.mailbox import serving
from agentflow.records.models import Task, Worker
from agentflow.records.verify import verify
from tests.support.processes import reaches, until
from tests.support.redis import redis_server
from tests.support.tables import one_step, publish

ACTIONS = "tests.support.provider_actions"


@pytest.fixture(params=["pgmq", "redis", *(["rabbitmq"] if "RABBITMQ_URL" in os.environ else [])])
def broker(request, tmp_path):
    if request.param == "redis":
        with redis_server(tmp_path) as url:
            yield url
    else:
        yield os.environ["RABBITMQ_URL"] if request.param == "rabbitmq" else ""


def test_two_workers_woken_by_the_broker_alone_share_the_work_and_finish_it_on_sigterm(
    broker, spawn, web, cast, provider
):
    one_step("charge_blindly")
    workers = [
        spawn("worker", "--concurrency", 1, actions=f"{ACTIONS},tests.support.no_sweep", broker_url=broker)
        for _ in range(2)
    ]
    post = web(broker_url=broker)
    until(lambda: Worker.objects.count() == 2)

    def start():
        post(cast.agent, "/tasks", workflow="flow", input={"url": provider.url}).raise_for_status()

    for _ in range(10):
        start()
    until(lambda: Task.objects.filter(status="completed").count() == 10)
    # Each can hold one action. A wake-up may reach the one that is full, so tasks are started until both are.
    provider.script = ["hold", "hold"]
    until(lambda: start() or not provider.script)
    for child in workers:
        child.process.terminate()
    until(lambda: all("shut" in child.output.lower() for child in workers))
    provider.release.set()
    assert [child.process.wait(30) for child in workers] == [0, 0]
    assert (
        Task.objects.exclude(status="queued").count(),
        Task.objects.filter(status="completed").count(),
    ) == (12, 12)
    assert (len(provider.requests), len(set(provider.requests)), verify().problems) == (12, 12, [])


def test_a_worker_that_lacks_an_action_leaves_the_task_to_one_that_has_it(worker, provider):
    worker(actions="agentflow.examples.actions")
    publish(
        "INIT | task_received | | | A\nA | done | | look | B\nB | checked | | check_plan | C\nC | done | | charge | @completed"
    )
    task = engine.start("flow", {"url": provider.url, "plan": [], "tools": [], "results": []})
    new = worker()
    assert reaches(task, "completed").audit.filter(action__in=["error", "timeout"]).count() == 0
    new.stop(signal.SIGTERM)
    waiting = engine.start("flow", {"url": provider.url, "plan": [], "tools": [], "results": []})
    beat = Worker.objects.alive().get().seen_at
    until(lambda: Worker.objects.alive().get().seen_at - beat > timedelta(seconds=0.9))
    assert (reaches(waiting, "queued", seconds=0).attempt, len(provider.requests)) == (0, 1)


@pytest.mark.parametrize(("slow", "at_once"), [("charge_blindly", 40), ("ask_in_transaction", 10)])
def test_a_worker_full_of_slow_actions_holds_few_connections_and_keeps_up_deadlines_and_mail(
    worker, provider, cast, slow, at_once
):
    class Inbox:
        async def handle_DATA(self, server, session, envelope):
            return "250 OK"

    one_step(slow)
    publish(
        "INIT | task_received | | | G\nG | approve | | | @completed\nG | timeout | | | @cancelled",
        "states: {G: {deadline: 3s}}",
        name="asking",
    )
    provider.script = ["hold"] * 40
    tasks = [engine.start("flow", {"url": provider.url}) for _ in range(41)]
    with serving(Inbox()) as port:
        worker("--concurrency", 40, email_url=f"smtp://127.0.0.1:{port}", lease_seconds=15)
        until(lambda: len(provider.requests) == at_once)
        reaches(engine.start("asking", {}), "cancelled")
        assert (Mail.objects.exclude(sent_at=None).count(), len(provider.requests)) == (2, at_once)
    with connection.cursor() as cursor:
        cursor.execute("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
        assert cursor.fetchone()[0] < 35
    provider.release.set()
    assert {reaches(task, "completed").effects.get().attempts for task in tasks} == {1}


def test_more_actions_that_use_the_orm_than_there_are_connections_all_finish(worker, provider):
    one_step("query_and_ask")
    tasks = [engine.start("flow", {"url": provider.url}) for _ in range(45)]
    worker(lease_seconds=15)
    assert {reaches(task, "completed", "in_doubt").status for task in tasks} == {"completed"}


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
