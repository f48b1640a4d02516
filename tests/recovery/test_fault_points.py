"""A real worker's process is killed with SIGKILL at every named point, for every kind of effect and for its undo."""

import signal
import time
from collections import Counter

import pytest

from agentflow import engine
from agentflow.engine.execution.faults import Point
from agentflow.examples.models import Report
from agentflow.records.models import Effect, Task
from agentflow.records.verify import verify
from tests.support.processes import reaches, until
from tests.support.provider import load_actions
from tests.support.tables import one_step, publish


@pytest.mark.parametrize("name", ["reads", "writes", "dedupes", "checked", "blind"])
def test_a_kill_at_any_point_repeats_no_effect_and_leaves_no_task_stuck(name, worker, provider, tmp_path):
    load_actions("fault_actions")
    provider.deduplicates = name == "dedupes"
    rows = f"INIT | task_received | | | W\nW | done | | {name} | @compensate"
    publish(rows, "backoff: 0")
    purposes = ["action"] if name == "reads" else ["action", "undo"]
    deaths = [f"{purpose}@{point}" for purpose in purposes for point in Point]
    if name == "checked":
        deaths += [f"action@after_call check@{point}" for point in Point]
    for n, die in enumerate(deaths):
        engine.start(
            "flow",
            {"url": provider.url, "die": die, "tombstone": str(tmp_path / f"died{n}")},
            thread_id=f"t{n}",
        )
    worker("--concurrency=2", actions="tests.support.fault_actions", test_faults=1)

    asked = []

    def all_compensated():
        # With no check, the engine stops and asks. The operator looks at the provider.
        for task in Task.objects.filter(status="in_doubt") if name == "blind" else ():
            happened = any(key.endswith(task.effect.key) for key in provider.performed)
            asked.append(engine.resolve(task.effect_id, happened=happened, reason="I looked"))
        for task in Task.objects.filter(recoverable=True):
            pytest.fail(f"{task.thread_id} failed: {task.reason}")
        return not Task.objects.exclude(status="compensated").exists()

    until(all_compensated, 90)
    assert len(list(tmp_path.glob("died*"))) == len(" ".join(deaths).split())
    done = Counter(tuple(key.split(":")[:2]) for key in provider.performed) + Counter(
        Report.objects.values_list("thread_id", "sha256")
    )
    if name == "reads":
        assert len(done) == len(deaths)
    else:
        assert done == {(f"t{n}", verb): 1 for n in range(len(deaths)) for verb in ("do", "undo")}
        assert Counter(Effect.objects.values_list("status", flat=True)) == {
            "undone": len(deaths),
            "done": len(deaths),
        }
    assert (len(asked), verify().problems) == (6 if name == "blind" else 0, [])


def test_a_provider_that_charges_and_drops_the_connection_is_charged_once(worker, provider):
    provider.script = ["drop"]
    one_step("charge", "WORK | error | | | WORK")
    worker()
    reaches(engine.start("flow", {"url": provider.url}), "completed")
    assert len(provider.requests) == 1


def test_a_step_that_always_kills_its_worker_stops_and_says_why(worker, provider):
    one_step("kill_worker", settings="max_retries: 2")
    worker("--concurrency=2")
    task = reaches(engine.start("flow", {"url": provider.url}), "failed")
    assert (task.reason, len(provider.requests)) == (
        "WorkerLost: The process that was running kill_worker was killed, perhaps for using too much memory.",
        3,
    )


def test_with_default_settings_a_task_on_a_lost_machine_is_taken_over_within_20_seconds(worker, provider):
    provider.script = ["hold"]
    one_step("charge")
    doomed = worker(lease_seconds=None)
    task = engine.start("flow", {"url": provider.url})
    until(lambda: provider.performed)
    doomed.signal_all(signal.SIGSTOP)
    killed = time.monotonic()
    worker(lease_seconds=None)
    reaches(task, "completed")
    assert (10 < time.monotonic() - killed < 20, len(provider.requests)) == (True, 1)
