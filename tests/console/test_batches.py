import pytest

from agentflow import engine
from agentflow.engine import locked
from agentflow.engine.commands import batch
from agentflow.machine.events import Event
from agentflow.records.models import AuditEntry, BatchItem, Task
from tests.console.test_task_page import words
from tests.support.inline import advance, run
from tests.support.processes import until
from tests.support.tables import one_step, publish

WAITS = "INIT | task_received | | | W\nW | go | | | @completed"


def test_400_tasks_failed_by_one_outage_take_one_action(operator, worker, provider, provider_actions):
    one_step("charge_blindly")
    for n in range(400):
        engine.start("flow", {"url": provider.url}, thread_id=f"t{n}")
        with locked(f"t{n}") as change:
            change.apply(Event("error", error_message="down"))
    url = operator.post(
        "/batches/", {"command": "retry", "scope": "all", "filter": "view=failed&cause=error"}
    ).url
    assert "400 tasks of flow failed in WORK (error)" in words(operator.get(url))
    assert [operator.post(url, {"reason": reason}).status_code for reason in ("", "It is back", "Again")] == [
        422,
        302,
        409,
    ]
    assert "No worker is running" in words(operator.get(url))
    worker(lease_seconds=15), worker(lease_seconds=15)
    until(lambda: Task.objects.filter(status="completed").count() == 400, 90)
    assert (len(set(provider.performed)), len(provider.requests)) == (400, 400)
    assert ("Finished: 400 done, 0 refused" in words(page := operator.get(url)), "every 1s" in page.text) == (
        True,
        False,
    )
    assert (
        AuditEntry.objects.filter(action="retry", actor="operator", detail__contains="It is back").count()
        == 400
    )


def test_a_batch_does_what_was_previewed_and_gives_a_result_for_each_task(operator, flows):
    publish(WAITS)
    same, moved, ended, _ = (
        flows.start("flow", thread_id=name) for name in ("same", "moved", "ended", "other")
    )
    ended.send("go")
    url = operator.post("/batches/", {"command": "cancel", "task": ["same", "moved", "ended"]}).url
    flows.run()
    assert ("1 cannot take this command" in words(operator.get(url)), same.status) == (True, "waiting")
    moved.send("go")
    operator.post(url, {"reason": "r"})
    flows.run()
    results = words(operator.get(url))
    assert all(
        line in results
        for line in (
            "sameCancelledGiven",
            "movedCompletedRefusedThe task has moved on",
            "endedCompletedRefusedOnly a task",
        )
    )
    assert Task.objects.get(thread_id="other").status == "waiting"


def test_a_bulk_compensation_says_what_cannot_be_undone(operator, report):
    report("a", {}), report("b", {})
    preview = words(operator.post("/batches/", {"command": "compensate", "scope": "all"}, follow=True))
    assert (
        "send_report has run 2 times. Cannot be undone generate_report has run 2 times. Its undo: Withdraw"
        in preview
    )


def test_the_api_has_the_same(api, cast, flows, monkeypatch):
    publish(WAITS)
    threads = [flows.start("flow", thread_id=name) for name in "abc"]
    body = {"command": "cancel", "reason": "r"}
    for bad in (
        {},
        {"thread_ids": ["a"], "filter": {}},
        {"thread_ids": ["a", "x"]},
        {"filter": {"staus": "failed"}},
    ):
        assert api(cast.operator, "/batches", body | bad).status_code == 422
    preview = api(cast.operator, "/batches", body | {"thread_ids": ["a"], "dry_run": True}).json()
    flows.run()
    assert (preview["status"], preview["counts"]["ready"], threads[0].status) == ("preview", 1, "waiting")
    api(cast.operator, f"/batches/{preview['id']}/start", {"reason": "r"})
    flows.run()
    started = api(
        cast.operator, "/batches", body | {"filter": {"status": "waiting", "since": "2020-01-01T00:00:00Z"}}
    )
    flows.run()
    path = f"/batches/{started.json()['id']}"
    assert (started.status_code, api(cast.auditor, path).json()["status"]) == (202, "finished")
    assert [
        (item["thread_id"], item["status"]) for item in api(cast.auditor, f"{path}/tasks").json()["items"]
    ] == [("b", "done"), ("c", "done")]
    monkeypatch.setattr(batch, "MAX_BATCH", 2)
    assert (api(cast.operator, "/batches", body | {"filter": {}}).status_code, BatchItem.objects.count()) == (
        413,
        3,
    )


@pytest.mark.parametrize("form", [{"command": "retry"}, {"command": "explode", "scope": "all"}])
def test_an_empty_selection_or_an_unknown_command_is_refused(operator, report, form):
    report("t")
    back = operator.post("/batches/", form | {"filter": "workflow=report"}, follow=True)
    assert (back.redirect_chain, 'role="alert" tabindex' in back.text) == (
        [("/tasks/?workflow=report", 302)],
        True,
    )
    assert not BatchItem.objects.exists()


def test_a_finished_batch_keeps_its_result_whatever_its_tasks_do_later(operator, database):
    publish(WAITS, "states: {W: {deadline: 1h}}")
    engine.start("flow", {}, thread_id="t")
    advance(3601)
    run()
    url = operator.post("/batches/", {"command": "retry", "task": "t"}).url
    operator.post(url, {"reason": "Again"})
    batch.work_through_batches()
    advance(3601)
    assert run(Task.objects.get()).status == "failed"
    assert "Finished: 1 done" in words(operator.get(url))
