import pytest

from agentflow import engine
from agentflow.machine.errors import Conflict
from agentflow.records.verify import verify
from tests.support.shop import Shop


def test_an_unknown_effect_is_settled_and_then_undos_run_once_each_newest_first(flows):
    shop = Shop(c={"effect": "idempotent", "settle": 30})
    shop.trouble["c"] = [ConnectionError()]
    shop.refuse("undo b")
    thread = flows.start("flow")
    assert (thread.status, thread.effects[-1]) == ("failed", ("c", "unknown"))
    thread.compensate()
    flows.advance(29)
    assert (thread.status, set(shop.log[2:])) == ("in_doubt", {"check c"})
    flows.advance(1.3)
    assert (thread.status, thread.effects[2:]) == (
        "compensating",
        [("c", "not_performed"), ("b.undo", "not_performed")],
    )
    flows.advance(2)
    assert (thread.status, [entry for entry in shop.log if entry != "check c"]) == (
        "compensated",
        ["a", "b", "undo b", "undo a"],
    )
    assert (thread.effects[:2], len(shop.keys), verify().problems) == (
        [("a", "undone"), ("b", "undone")],
        4,
        [],
    )


def test_an_effect_that_turns_out_to_have_happened_is_undone_first(flows):
    shop = Shop(c={"effect": "idempotent"})
    shop.trouble["c"] = [TimeoutError()]
    flows.start("flow").compensate()
    assert shop.log == ["a", "b", "c", "check c", "undo c", "undo b", "undo a"]


def test_an_undo_that_keeps_failing_stops_compensation_and_another_goes_on_from_there(flows):
    shop = Shop(settings="max_retries: 2")
    shop.refuse("undo b", times=4)
    thread = flows.start("flow")
    thread.compensate()
    flows.advance("1h")
    assert (thread.status, thread.effects[:3]) == (
        "compensation_failed",
        [("a", "done"), ("b", "undo_failed"), ("c", "undone")],
    )
    assert thread.task.reason == "b could not be undone. NotPerformed: closed"
    thread.compensate()
    flows.advance("1h")
    assert (thread.status, shop.log[3:]) == ("compensated", ["undo c", "undo b", "undo a"])


@pytest.mark.parametrize(("error", "happened"), [(TimeoutError(), True), (ConnectionError(), False)])
def test_an_undo_whose_outcome_is_unknown_is_not_repeated_until_somebody_says(flows, error, happened):
    shop = Shop()
    shop.trouble["undo b"] = [error]
    thread = flows.start("flow")
    thread.compensate()
    flows.advance("1d")
    assert (thread.status, thread.effects[-1]) == ("in_doubt", ("b.undo", "unknown"))
    for command in (thread.cancel, thread.compensate, thread.retry):
        with pytest.raises(Conflict, match="on its way to being compensated"):
            command()
    thread.resolve(happened=happened)
    flows.advance(5)
    assert (thread.status, shop.log[3:]) == ("compensated", ["undo c", "undo b", "undo a"])


def test_the_table_can_compensate_cost_comes_back_and_what_has_no_undo_is_listed(flows):
    shop = Shop(
        Shop.ROWS.replace("@completed", "@compensate"), without=["b.undo"], a={"cost": 2}, b={"cost": 3}
    )
    thread = flows.start("flow", budget=10)
    assert (thread.status, thread.task.spent, shop.log[3:]) == ("compensated", 3, ["undo c", "undo a"])
    assert thread.task.reason == "Still standing, with no undo: b."


def test_compensating_ends_recoverability_and_undoes_both_an_effect_and_its_redo(flows):
    shop = Shop()
    shop.refuse("b", times=2)
    thread = flows.start("flow")
    thread.retry(checkpoint=1, effects={thread.task.effects.get(action="a").pk: "redo"})
    engine.compensate(thread.thread_id, reason="give up")
    with pytest.raises(Conflict):
        thread.retry()
    flows.run()
    assert (thread.status, shop.log) == ("compensated", ["a", "a", "undo a", "undo a"])


def test_an_effect_that_compensation_leaves_standing_needs_a_person_until_it_is_dealt_with(
    flows, api, cast, client
):
    def needing_a_person():
        return [task["thread_id"] for task in api(cast.operator, "/tasks?view=attention").json()["items"]]

    Shop(without=["b.undo"])
    thread = flows.start("flow", thread_id="t")
    thread.compensate()
    client.force_login(cast.operator)
    assert (thread.status, needing_a_person()) == ("compensated", ["t"])
    assert "it has no undo, so it still stands" in client.get("/tasks/t/").text
    assert "Mark as dealt with" in client.get("/tasks/t/acknowledge/").text
    tries = [
        api(by, "/tasks/t/acknowledge", {"reason": "Refunded by hand."})
        for by in (cast.auditor, cast.operator, cast.operator)
    ]
    assert ([each.status_code for each in tries], needing_a_person()) == ([403, 200, 409], [])
    entry = thread.task.audit.get(action="acknowledge")
    assert (entry.actor, entry.result, entry.details["comment"]) == ("operator", "b", "Refunded by hand.")
