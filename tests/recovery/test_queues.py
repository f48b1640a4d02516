"""Queues, limits and fairness, on real workers."""

import pytest

from agentflow import engine
from agentflow.ops import doctor
from agentflow.records.models import Task, Worker
from tests.support.processes import agentflow, reaches, until
from tests.support.tables import one_step, publish


def test_a_limit_holds_across_workers_and_an_operator_can_change_it(bad_worker, provider):
    provider.script = ["hold"] * 6
    one_step("pay_at_the_bank")
    bad_worker("--concurrency", 3), bad_worker("--pool", "threads")
    tasks = [engine.start("flow", {"url": provider.url}) for _ in range(6)]
    until(lambda: len(provider.requests) == 2)
    one_step("look")
    for _ in range(3):
        reaches(engine.start("flow", {}), "completed")
    waits = [engine.why_waiting(task).message for task in Task.objects.filter(status="queued")]
    assert (len(provider.requests), waits) == (2, ["pay_at_the_bank is at its limit of 2 at a time."] * 4)
    engine.set_limits("pay_at_the_bank", concurrency=3, reason="r")
    until(lambda: len(provider.requests) == 3)
    provider.release.set()
    assert {reaches(task, "completed").effects.get().attempts for task in tasks} == {1}


def test_a_worker_runs_only_its_queues_and_the_task_doctor_and_metrics_say_so(
    bad_worker, provider, client, cast
):
    publish(
        "INIT | task_received | | | A\nA | done | | look | B\nB | done | | pay_at_the_bank | C\nC | done | | look | @completed"
    )
    bad_worker("--queues", "agentflow", "--concurrency", 1)
    task = engine.start("flow", {"url": provider.url})
    until(Task.objects.filter(state="B").exists)
    client.force_login(cast.operator)
    assert "No worker serves the queue bank" in client.get(f"/tasks/{task.thread_id}/").text
    assert "None serves the queue bank, which flow uses" in " ".join(doctor.workers())
    figures = client.get("/metrics").text
    assert 'queue_tasks_due{queue="bank"} 1.0' in figures
    assert 'queue_workers{queue="bank"} 0.0' in figures
    bank = bad_worker("--queues", "bank", "--concurrency", 1)
    reaches(task, "completed")
    assert (Worker.objects.get(pid=bank.pid).served, list(doctor.workers())) == (["pay_at_the_bank"], [])


def test_a_backlog_does_not_starve_another_workflow(bad_worker):
    one_step("nap")
    for _ in range(40):
        engine.start("flow", {})
    publish("INIT | task_received | | | A\nA | done | | look | @completed", name="other")
    bad_worker("--concurrency", 2)
    until(Task.objects.filter(status="completed").exists)
    other = reaches(engine.start("other", {}), "completed")
    assert Task.objects.filter(ended_at__range=(other.created_at, other.ended_at)).count() <= 5


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [(["--concurrency", 200], "--pool threads"), (["--queues", "bnak"], "The queues are agentflow, bank.")],
)
def test_a_worker_that_cannot_work_is_refused_with_the_remedy(flags, remedy):
    result = agentflow("worker", *flags, actions="tests.support.bad_actions")
    assert (result.returncode, remedy in result.stderr, "Traceback" in result.stderr) == (1, True, False)
