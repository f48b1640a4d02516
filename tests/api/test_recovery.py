from agentflow import engine
from agentflow.records.models import Effect
from tests.api.test_routes import problem
from tests.support.inline import run
from tests.support.shop import Shop

WHY = {"reason": "Because"}


def test_preview_retry_compensate_and_rerun(api, cast):
    shop = Shop()
    shop.refuse("b")
    run(engine.start("flow", {}, thread_id="t"))
    a = api(cast.operator, "/tasks/t/effects").json()["items"][0]["id"]
    how = {"checkpoint": 1, "effects": {a: "redo"}, "context": {"n": 2}}
    preview = api(cast.operator, "/tasks/t/retry", how | {"dry_run": True}).json()
    assert preview["effects"] == [{"id": a, "action": "a", "fate": "redo"}]
    assert [step["does"] for step in preview["steps"]] == ["redo", "run", "run"]
    assert "reason" in problem(api(cast.operator, "/tasks/t/retry", how), 422)
    assert api(cast.operator, "/tasks/t/retry", how | WHY).json()["status"] == "queued"
    run()
    problem(api(cast.operator, "/tasks/t/cancel", WHY), 409)
    assert "repeat_effects" in problem(api(cast.operator, "/tasks/t/rerun", WHY), 409)
    problem(api(cast.operator, "/tasks/t/compensate", WHY | {"sequence": 0}), 409)
    assert api(cast.operator, "/tasks/t/compensate", WHY).json()["status"] == "compensating"
    run()
    assert [e["action"] for e in api(cast.operator, "/tasks/t/effects").json()["items"]][-4:] == [
        "c.undo",
        "b.undo",
        "a.undo",
        "a.undo",
    ]
    again = api(cast.operator, "/tasks/t/rerun", WHY | {"input": {"n": 3}})
    assert (again.status_code, again.json()["rerun_of"], again.json()["context"]) == (201, "t", {"n": 3})
    assert (
        api(cast.operator, f"/tasks/{again.json()['thread_id']}/cancel", WHY).json()["status"] == "cancelled"
    )


def test_resolve_and_find_flagged_tasks(api, cast):
    Shop(without=["a.check"]).trouble["a"] = [TimeoutError()]
    task = run(engine.start("flow", {}, thread_id="t"))
    path = f"/effects/{task.effect_id}/resolve"
    assert "happened" in problem(api(cast.operator, path, WHY | {"happened": "yes"}), 422)
    resolved = api(cast.operator, path, WHY | {"happened": True, "result": {"a": 7}}).json()
    assert (resolved["status"], api(cast.operator, "/tasks/t").json()["context"]) == ("done", {"a": 7})
    problem(api(cast.operator, path, WHY | {"happened": False}), 409)
    assert api(cast.operator, "/tasks?flagged=true").json()["items"] == []
    Effect.objects.update(flag="Look")
    assert len(api(cast.operator, "/tasks?flagged=true").json()["items"]) == 1


def test_events_are_held_delivered_and_deduplicated(api, cast):
    Shop("INIT | task_received | | | X\nX | one | | | Y\nY | two | | | @completed")
    engine.start("flow", {}, thread_id="t", by=cast.agent)
    for user in (cast.other_agent, cast.auditor):
        problem(api(user, "/tasks/t/events", {"event": "one"}), 403)
    problem(api(cast.agent, "/tasks/t/events", {"event": "approve"}), 422)
    sent = [api(cast.agent, "/tasks/t/events", {"event": name, "id": name}) for name in ("two", "two", "one")]
    assert [(r.status_code, r.json()["receipt"], r.json()["status"]) for r in sent] == [
        (202, "held", "waiting"), (200, "duplicate", "waiting"), (200, "delivered", "completed"),
    ]  # fmt: skip


def test_pause_and_resume(api, cast):
    Shop()
    assert api(cast.operator, "/actions/a/pause", WHY).json()["paused"]["by"] == "operator"
    task = run(engine.start("flow", {}))
    assert [item["name"] for item in api(cast.auditor, "/actions").json()["items"] if item["paused"]] == ["a"]
    assert (task.status, api(cast.operator, "/actions/a/resume", WHY).json()["paused"], run(task).status) == (
        "queued",
        None,
        "completed",
    )


def test_only_operators_recover(api, cast):
    Shop(without=["a.check"]).trouble["a"] = [TimeoutError()]
    task = run(engine.start("flow", {}, thread_id="t", by=cast.agent))
    calls = [(f"/tasks/t/{name}", WHY) for name in ("retry", "cancel", "compensate", "rerun")]
    calls += [("/tasks/t/retry", {"dry_run": True}), ("/actions/a/pause", WHY), ("/actions/a/resume", WHY)]
    for path, body in [*calls, (f"/effects/{task.effect_id}/resolve", WHY | {"happened": True})]:
        for user in (cast.agent, cast.approver, cast.auditor):
            assert "operator role" in problem(api(user, path, body), 403)
