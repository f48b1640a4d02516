"""One bad action harms only its own task."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import closing, suppress
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.db import OperationalError, connection
from django.db.models.functions import Now

from agentflow import engine
from agentflow.engine.worker import lost_attempts
from agentflow.engine.worker.dispatch import Dispatcher
from agentflow.engine.worker.heartbeat import Heartbeat
from agentflow.engine.worker.job_files import JobFile, ThisWorker
from agentflow.records.models import Effect, LimitedAttempt, StoreItem, Task, Worker
from tests.support.inline import Frozen, context
from tests.support.processes import is_alive, reaches, until
from tests.support.tables import one_step, publish

AGAIN = "WORK | timeout | retry_count < 1 | | WORK"


def test_a_crash_or_an_overrun_costs_one_process_and_its_check_settles_it(bad_worker, provider, client, cast):
    one_step("charge_blindly")
    provider.script = ["hold"] * 3
    others = [engine.start("flow", {"url": provider.url}) for _ in range(3)]
    child = bad_worker(lease_seconds=15)
    until(lambda: len(provider.requests) == 3)
    one_step("misbehave_once", AGAIN)
    mishaps = ("segfault", "oom", "exit", "spin", "hang", "freeze")
    tasks = {how: engine.start("flow", {"url": provider.url, "how": how}) for how in mishaps}
    for action in ("block_the_loop_once", "pay_late_in_a_subprocess", "pay_late_on_a_thread"):
        one_step(action, AGAIN)
        tasks[action] = engine.start("flow", {"url": provider.url})
    assert {reaches(task, "completed", "failed").effects.get().attempts for task in tasks.values()} == {2}
    provider.release.set()
    assert {reaches(task, "completed").effects.get().attempts for task in others} == {1}
    assert sorted(provider.performed) == sorted(Effect.objects.values_list("key", flat=True))
    assert until(lambda: len(child.pool()) == 8)

    client.force_login(cast.operator)
    pages = {how: client.get(f"/tasks/{task.thread_id}/").text for how, task in tasks.items()}
    for how, frame in {"segfault": "string_at", "spin": "in match", "hang": "in misbehave_once"}.items():
        assert (frame in pages[how], "celery/app" in pages[how]) == (True, False)
    assert all(f"in {action}" in pages[action] for action in ("block_the_loop_once", "pay_late_on_a_thread"))


def test_a_commit_hook_that_hangs_or_raises_harms_no_later_step(bad_worker, provider):
    publish(
        "INIT | task_received | | | A\nA | done | | commit_with_a_bad_hook | B\nB | done | | charge_blindly | @completed"
    )
    tasks = [engine.start("flow", {"url": provider.url, "how": how}) for how in ("hang", "raise")]
    child = bad_worker("--concurrency", 1)
    assert {
        reaches(task, "completed", "in_doubt").effects.get(action="charge_blindly").attempts for task in tasks
    } == {1}
    assert (len(provider.performed), "an on_commit hook failed" in child.output) == (2, True)


def test_a_worker_gets_over_losing_its_folder_and_frees_a_place_that_no_job_holds(bad_worker, provider):
    bad_worker("--concurrency", 1)
    row = Worker.objects.get()
    shutil.rmtree(row.folder)
    for _ in range(2):
        LimitedAttempt.objects.create(
            id=uuid4(), action="pay_at_the_bank", started_at=Now(), running_on=row.pk
        )
    one_step("pay_at_the_bank")
    reaches(engine.start("flow", {"url": provider.url}), "completed")


def test_a_process_that_claims_a_task_and_dies_while_the_sweeper_looks_is_recorded(tmp_path, monkeypatch):
    one_step("charge")
    task, file = engine.start("flow", {"url": "unused"}), JobFile(str(tmp_path))
    file.save()

    def dies_just_then(pid):
        if not file.note.attempts:
            file.note.attempts = [(str(task.pk), str(Frozen(task).turn[1].token))]
            file.save()
        return True

    monkeypatch.setattr(lost_attempts, "has_ended", dies_just_then)
    assert lost_attempts.look_after(str(tmp_path), may_kill=False) == []
    file.close()
    assert [list(doubt) for doubt in task.effects.get().doubts.values()] == [["returned"]]


def test_a_frozen_overrun_is_killed_even_when_the_database_is_away(database, tmp_path):
    def away(*_):
        raise OperationalError

    with (
        connection.execute_wrapper(away),
        subprocess.Popen(["sleep", "60"], start_new_session=True) as frozen,
        closing(JobFile(str(tmp_path))) as file,
    ):
        file.note.pid, file.note.deadline, file.note.attempts = (
            frozen.pid,
            0.0,
            [(str(uuid4()), str(uuid4()))],
        )
        file.save()
        with suppress(OperationalError):
            lost_attempts.look_after(str(tmp_path), may_kill=True)
        assert frozen.wait(10) == -signal.SIGKILL
        with pytest.raises(OperationalError):
            lost_attempts.look_after(str(tmp_path), may_kill=True)
        assert file.path.exists()


def test_a_worker_whose_temporary_disk_is_full_says_so_on_its_tasks(database, tmp_path, monkeypatch):
    one_step("charge")
    task, worker = (
        engine.start("flow", {"url": "unused"}),
        ThisWorker(1, os.getpid(), str(tmp_path), 1, [], ["charge"], True),
    )
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    Heartbeat(worker, Dispatcher(worker)).watch()
    assert "Its disk is full" in engine.why_waiting(task).message


def test_hung_database_actions_leave_no_lock_and_do_not_use_the_worker_up(bad_worker, provider):
    one_step("hang_in_the_database")
    hung = [engine.start("flow", {}) for _ in range(4)]
    bad_worker("--concurrency", 2)
    assert all(
        "ran past its timeout of 1 s, and its process was killed" in reaches(task, "failed").reason
        for task in hung
    )
    one_step("write_the_key")
    reaches(engine.start("flow", {}), "completed")
    assert StoreItem.objects.get().value == "later"


def test_a_check_that_kills_its_process_is_given_up_and_a_person_can_end_the_task(bad_worker, provider):
    one_step("fail_with_a_deadly_check")
    task = engine.start("flow", {"url": provider.url})
    bad_worker("--concurrency", 2)
    engine.cancel(reaches(task, "in_doubt"), reason="r")
    stopped = until(Task.objects.filter(due_at=None, lease_token=None).first)
    assert ("did not return 3 times" in stopped.reason, provider.requests) == (True, ["check"] * 3)
    engine.resolve(stopped.effect_id, happened=False, reason="r")
    reaches(task, "cancelled", seconds=0)


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_actions_may_be_async_use_the_orm_and_start_threads_and_processes(bad_worker, pool):
    publish(
        "INIT | task_received | | | A\nA | done | | use_everything | B\nB | done | | use_everything_async | @completed"
    )
    bad_worker("--pool", pool, "--concurrency", 1)
    task = reaches(engine.start("flow", {}), "completed", "failed")
    expected = {"threads": 25, "subprocess": "hi\n", "fork": 1, "spawn": 1, "executor": 2, "async": 1}
    assert (task.reason, context(task)) == ("", expected)


def test_killing_idle_processes_and_the_sweeper_stops_nothing(worker, provider):
    child = worker("--concurrency", 2)
    one_step("charge")
    reaches(engine.start("flow", {"url": provider.url}), "completed")
    for process in child.family():
        process.kill()
    reaches(engine.start("flow", {"url": provider.url}), "completed")
    assert (child.stop(signal.SIGTERM), Worker.objects.get().gone_at is not None) == (0, True)


def test_when_only_the_main_process_is_killed_nothing_of_the_worker_is_left(worker, provider):
    provider.script = ["hold_before"]
    one_step("charge")
    task, child = engine.start("flow", {"url": provider.url}), worker(lease_seconds=15)
    until(lambda: provider.requests)
    family = child.family()
    child.stop(signal.SIGKILL)
    until(lambda: not any(map(is_alive, family)))
    assert (task.effects.get().status, Worker.objects.filter(gone_at=None).count()) == ("unknown", 0)


def test_on_threads_an_overrun_is_fenced_and_a_worker_full_of_them_is_not_alive(worker, provider):
    provider.script = ["hold_before"]
    one_step("charge_quickly")
    worker("--pool", "threads", "--concurrency", 1)
    slow = engine.start("flow", {"url": provider.url})
    until(lambda: slow.effects.filter(status="unknown").exists() and not Worker.objects.alive().exists())
    assert "attempts that have overrun" in engine.why_waiting(Task.objects.get()).message
    time.sleep(0.7)
    provider.release.set()
    assert (reaches(slow, "completed").effects.get().attempts, len(provider.performed)) == (1, 1)
    until(Worker.objects.alive().exists)
