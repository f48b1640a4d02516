import re
import signal
import socket
import sys
import time
from uuid import uuid4

import pytest
from celery import Celery
from django.db import connection

from agentflow import engine
from agentflow.celery import app
from agentflow.engine.waking import JOB, line_to_broker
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
def test_a_wake_up_through_the_broker_starts_the_work(request, worker, web, cast, provider, broker):
    url = request.getfixturevalue("redis") if broker == "redis" else ""
    one_step("charge")
    child = worker(actions="tests.support.provider_actions,tests.support.no_sweep", broker_url=url)
    post = web(broker_url=url)
    for n in range(2):
        post(cast.agent, "/tasks", workflow="flow", input={"url": provider.url}, thread_id=f"t{n}")
        reaches(Task.objects.get(thread_id=f"t{n}"), "completed")
    assert (child.stop(signal.SIGTERM), "WARNING" in child.output) == (0, False)


def test_a_notice_through_the_broker_starts_the_task_that_it_names(worker, provider):
    worker(actions="tests.support.provider_actions,tests.support.no_sweep")
    with line_to_broker() as send:

        def passed_over():
            other, named = start(provider), start(provider)
            send(named.pk)
            reaches(named, "completed")
            return Task.objects.filter(pk=other.pk, status="queued").first()

        # A worker looks at all that is due when it starts, and after a notice that came too late.
        other = until(passed_over)
        send(None)
        reaches(other, "completed")


def test_a_notice_does_not_hide_tasks_that_were_waiting_for_room(worker, provider):
    provider.script = ["hold"]
    tasks = [start(provider), start(provider)]
    worker("--concurrency", 1, actions="tests.support.provider_actions,tests.support.no_sweep")
    until(lambda: provider.requests)
    with line_to_broker() as send:
        send(uuid4())
    time.sleep(0.5)
    provider.release.set()
    assert [reaches(task, "completed", seconds=5).effects.get().attempts for task in tasks] == [1, 1]


def test_no_intent_commits_while_the_system_refuses_a_thread_to_make_it(worker, provider):
    task = start(provider, "charge_blindly")
    child = worker(actions="tests.support.provider_actions,tests.support.no_threads")
    assert reaches(task, "completed", "in_doubt").effects.values_list("status", "attempts")[0] == ("done", 1)
    assert child.output.count("RuntimeError: can't start new thread") == 3


def test_an_approval_is_accepted_at_once_and_the_task_goes_on_while_the_broker_hangs(
    worker, web, cast, provider
):
    publish("INIT | task_received | | | G\nG | approve | | charge | @completed")
    task = engine.start("flow", {"url": provider.url})
    approval = open_request(task)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"redis://127.0.0.1:{silent.getsockname()[1]}"
        worker(broker_url=url)
        post = web(broker_url=url)
        answer = post(
            cast.approver, f"/approvals/{approval.pk}/decisions", decision="approve", digest=approval.digest
        )
        assert (answer.status_code, answer.elapsed.total_seconds() < 2) == (200, True)
        reaches(task, "completed")
    assert len(provider.performed) == 1


def test_two_workers_and_repeated_wake_ups_run_each_step_once(worker, provider):
    worker(), worker()
    tasks = [start(provider) for _ in range(30)]
    with Celery(set_as_current=False) as sender, app.connection_for_write() as broker:
        for _ in range(20):
            sender.send_task(JOB, connection=broker, queue="agentflow")
    assert all(states(reaches(task, "completed")) == ["INIT", "WORK", "END"] for task in tasks)
    assert (len(provider.requests), len(set(provider.requests)), verify().problems) == (30, 30, [])


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_celerys_own_command_runs_steps_on_any_pool(spawn, provider, pool):
    celery = [sys.executable, "-m", "celery", "-A", "agentflow.celery", "worker", "-c", "2", "-P", pool]
    spawn(command=celery, actions="tests.support.provider_actions")
    provider.script = ["hold"]
    assert reaches(start(provider, "charge_quickly"), "completed").effects.get().attempts == 1


def test_forked_workers_share_no_connection_to_a_projects_second_database(database, spawn):
    celery = [sys.executable, "-m", "celery", "-A", "agentflow.celery", "worker", "-c", "2", "-P", "prefork"]
    child = spawn(command=celery, actions="tests.support.second_database")
    until(lambda: Worker.objects.count() == 2)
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
    first.stop(signal.SIGKILL)
    worker()
    assert (reaches(task, "completed").effects.get().status, len(provider.requests)) == ("done", 1)


def test_a_frozen_worker_is_never_taken_for_dead_and_its_late_result_counts(worker, provider, postgres):
    provider.script = ["hold_before"]
    task, frozen = start(provider), worker()
    until(lambda: provider.requests)
    frozen.process.send_signal(signal.SIGSTOP)
    # A restart closes the frozen worker's connection, which must not pass for its death.
    connection.close()
    connection.close_pool()
    postgres.stop()
    postgres.start()
    worker()
    until(lambda: task.effects.get().checks >= 3)
    assert (reaches(task, "in_doubt", seconds=0).state, len(provider.requests)) == ("WORK", 1)
    provider.release.set()
    frozen.process.send_signal(signal.SIGCONT)
    assert (reaches(task, "completed").effects.get().attempts, len(provider.performed)) == (1, 1)


def test_a_worker_on_another_machine_is_known_dead_by_its_closed_connection(worker):
    doomed = worker()
    Worker.objects.update(process_space="elsewhere")
    worker()
    began = Worker.objects.get(pid=doomed.pid).seen_at
    until(lambda: (Worker.objects.get(pid=doomed.pid).seen_at - began).total_seconds() > 1)
    assert Worker.objects.alive().count() == 2
    doomed.stop(signal.SIGKILL)
    assert until(lambda: Worker.objects.exclude(gone_at=None).first()).pid == doomed.pid


def test_an_overrun_is_fenced_and_frees_its_place(worker, provider):
    provider.script = ["hold_before"]
    worker("--concurrency", 1)
    slow = reaches(start(provider, "charge_quickly"), "in_doubt")
    assert "ran past its timeout of 0.5 s" in slow.reason
    reaches(start(provider), "completed")
    provider.release.set()
    assert (reaches(slow, "completed").effects.get().attempts, len(provider.performed)) == (1, 2)


def test_sigterm_lets_the_step_in_flight_finish(worker, provider):
    provider.script = ["hold"]
    task, child = start(provider, "charge_blindly"), worker()
    until(lambda: provider.performed)
    child.process.terminate()
    time.sleep(2)
    provider.release.set()
    assert (child.process.wait(20), reaches(task, "completed", seconds=0).effects.get().attempts) == (0, 1)
