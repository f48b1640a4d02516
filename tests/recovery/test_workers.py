import re
import signal
import socket
import sys
import time
from urllib.parse import urlsplit

import billiard.pool
import pytest
from celery import Celery
from django.db import connection

from agentflow import engine
from agentflow.celery import app
from agentflow.engine.state.waking import JOB
from agentflow.records.models import Task, Worker
from agentflow.records.verify import verify
from approvals.requests import open_request
from tests.support.inline import states
from tests.support.processes import reaches, until
from tests.support.redis import redis_server
from tests.support.tables import one_step, publish


def start(provider, action="charge", **options):
    one_step(action, **options)
    return engine.start("flow", {"url": provider.url})


@pytest.fixture
def redis(tmp_path):
    with redis_server(tmp_path) as url:
        yield url


@pytest.mark.parametrize("broker", ["pgmq", "redis"])
def test_a_job_through_the_broker_starts_the_work(request, worker, web, cast, provider, broker):
    url = request.getfixturevalue("redis") if broker == "redis" else ""
    one_step("charge")
    child = worker(actions="tests.support.provider_actions,tests.support.no_sweep", broker_url=url)
    post = web(broker_url=url)
    for n in range(2):
        post(cast.agent, "/tasks", workflow="flow", input={"url": provider.url}, thread_id=f"t{n}")
        reaches(Task.objects.get(thread_id=f"t{n}"), "completed")
    assert (child.stop(signal.SIGTERM), "WARNING" in child.output) == (0, False)


def test_an_approval_is_accepted_at_once_while_the_broker_hangs_and_its_task_says_why_it_waits(
    worker, web, cast, provider, tmp_path
):
    publish("INIT | task_received | | | G\nG | approve | | charge | @completed")
    task = engine.start("flow", {"url": provider.url})
    approval = open_request(task)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}"
        worker("--concurrency", 1, broker_url=url)
        post = web(broker_url=url)
        answer = post(
            cast.approver, f"/approvals/{approval.pk}/decisions", decision="approve", digest=approval.digest
        )
        assert (answer.status_code, answer.elapsed.total_seconds() < 2) == (200, True)
        until(lambda: "cannot reach the broker" in engine.why_waiting(Task.objects.get()).message)
    with redis_server(tmp_path, port=urlsplit(url).port):
        reaches(task, "completed")
        until(Worker.objects.alive().exists)
    assert len(provider.performed) == 1


def test_two_workers_and_repeated_jobs_run_each_step_once(worker, provider):
    worker(), worker()
    tasks = [start(provider) for _ in range(30)]
    with Celery(set_as_current=False) as sender, app.connection_for_write() as broker:
        for _ in range(20):
            sender.send_task(JOB, connection=broker, queue="agentflow")
    assert all(states(reaches(task, "completed")) == ["INIT", "WORK", "END"] for task in tasks)
    assert (len(provider.requests), len(set(provider.requests)), verify().problems) == (30, 30, [])


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_celerys_own_command_runs_steps_on_any_pool_and_may_start_during_an_outage(
    spawn, provider, postgres, pool
):
    task = start(provider)
    connection.close()
    connection.close_pool()
    postgres.stop()
    try:
        celery = [sys.executable, "-m", "celery", "-A", "agentflow.celery", "worker", "-c", "2", "-P", pool]
        child = spawn(command=celery, actions="tests.support.provider_actions")
        until(lambda: "Cannot connect" in child.output)
    finally:
        postgres.start()
    assert reaches(task, "completed").effects.get().attempts == 1


def test_forked_workers_share_no_connection_to_a_projects_second_database(database, spawn):
    celery = [sys.executable, "-m", "celery", "-A", "agentflow.celery", "worker", "-c", "2", "-P", "prefork"]
    child = spawn(command=celery, actions="tests.support.second_database")
    until(lambda: Worker.objects.exists() and len(child.pool()) == 2)
    with Celery(set_as_current=False) as sender, app.connection_for_write() as broker:
        for _ in range(2):
            sender.send_task("use_it_too", connection=broker, queue="agentflow")
    until(lambda: child.output.count("backend=") == 3)
    seen = set(re.findall(r"process=(\d+) backend=(\d+)", child.output))
    assert len(dict(seen)) == len({backend for _, backend in seen}) > 1


def test_a_step_that_outlasts_the_lease_keeps_it(worker, provider):
    provider.script = ["hold"]
    worker(lease_seconds=1)
    task = start(provider, "charge_blindly")
    first_lease = reaches(task, "running").lease_until
    until(lambda: (reaches(task, "running", seconds=0).lease_until - first_lease).total_seconds() > 2)
    provider.release.set()
    assert states(reaches(task, "completed")) == ["INIT", "WORK", "END"]


def test_a_worker_killed_after_the_call_is_settled_by_the_check(worker, provider):
    provider.script = ["hold"]
    task, first = start(provider), worker()
    until(lambda: provider.performed)
    first.destroy(politely=False)
    worker()
    assert (reaches(task, "completed").effects.get().status, len(provider.requests)) == ("done", 1)


def test_a_frozen_worker_is_never_taken_for_dead_and_its_late_result_counts(worker, provider, postgres):
    provider.script = ["hold_before"]
    task, frozen = start(provider), worker()
    until(lambda: provider.requests)
    frozen.signal_all(signal.SIGSTOP)
    # A restart closes the frozen worker's connection, which must not pass for its death.
    connection.close()
    connection.close_pool()
    postgres.stop()
    postgres.start()
    worker()
    until(lambda: task.effects.get().checks >= 3)
    assert (reaches(task, "in_doubt", seconds=0).state, len(provider.requests)) == ("WORK", 1)
    provider.release.set()
    frozen.signal_all(signal.SIGCONT)
    assert (reaches(task, "completed").effects.get().attempts, len(provider.performed)) == (1, 1)


def test_a_worker_whose_sessions_are_dropped_is_not_taken_for_dead(worker, provider):
    provider.script = ["hold_before"]
    task, frozen = start(provider), worker("--concurrency", 1)
    until(lambda: provider.requests)
    frozen.signal_all(signal.SIGSTOP)
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    Worker.objects.update(process_space="elsewhere")
    worker("--concurrency", 1)
    until(lambda: task.effects.get().checks >= 3)
    assert (reaches(task, "in_doubt", seconds=0).state, Worker.objects.filter(gone_at=None).count()) == (
        "WORK",
        2,
    )
    provider.release.set()
    frozen.signal_all(signal.SIGCONT)
    assert (reaches(task, "completed").effects.get().attempts, len(provider.performed)) == (1, 1)


@pytest.mark.parametrize("whom", ["the worker", "all its processes"])
def test_sigterm_lets_the_step_in_flight_finish_and_begins_no_other(worker, provider, whom):
    publish("INIT | task_received | | | A\nA | done | | charge_blindly | B\nB | done | | charge | @completed")
    provider.script = ["hold"]
    task, child = engine.start("flow", {"url": provider.url}), worker("--concurrency", 2)
    until(lambda: provider.performed)
    child.process.terminate() if whom == "the worker" else child.signal_all(signal.SIGTERM)
    time.sleep(2)
    provider.release.set()
    assert (child.process.wait(20), reaches(task, "queued", seconds=0).state) == (0, "B")
    assert (task.effects.get().attempts, child.family()) == (1, [])


def test_billiard_still_has_the_wait_that_we_shorten():
    assert (
        billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT
        * billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_INTERVAL
        == 30
    )


def test_the_default_broker_connects_with_the_databases_own_options():
    with app.connection_for_write() as broker:
        asked = broker.connection.queues.pool.connection()
        with asked as database:
            assert (
                database.info.get_parameters()["keepalives_idle"],
                database.execute("SHOW synchronous_commit").fetchone(),
            ) == ("10", ("off",))
