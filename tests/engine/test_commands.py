import pytest
from django.db import transaction

from agentflow import engine
from agentflow.machine.errors import Conflict, Invalid, NotFound
from agentflow.records.models import AuditEntry, Task
from approvals.models import ApprovalRequest
from tests.support.inline import Frozen, advance, run
from tests.support.shop import Shop
from tests.support.tables import publish

GATED = Shop.ROWS.replace("a | B", "a | G\nG | approve | | | B\nG | reject | | | @failed")
ALLOWED = {
    "queued": {"cancel"},
    "running": {"cancel"},
    "waiting": {"cancel"},
    "in_doubt": {"cancel"},
    "failed": {"retry", "cancel", "compensate"},
    "failed for good": {"compensate", "rerun"},
    "completed": {"compensate", "rerun"},
    "cancelled": {"compensate", "rerun"},
    "compensating": set(),
    "compensated": {"rerun"},
    "compensation_failed": {"compensate", "rerun"},
}


def task_that_is(status, flows):
    shop = Shop(GATED, without=["b.check"])
    if status in ("queued", "running"):
        task = engine.start("flow", {})
        return Frozen(task).turn[0].task if status == "running" else task
    thread = flows.start("flow")
    shop.trouble["b"] = [TimeoutError()] * (status == "in_doubt")
    shop.refuse("c", times=status == "failed")
    shop.refuse("undo c", times=9 * (status == "compensation_failed"))
    if status == "cancelled":
        thread.cancel()
    elif status != "waiting":
        thread.decide("reject" if status == "failed for good" else "approve")
    if status.startswith("compensat"):
        engine.compensate(thread.thread_id, reason="r")
    if status != "compensating":
        flows.advance("1h")
    return thread.task


@pytest.mark.parametrize("status", ALLOWED)
def test_each_command_is_allowed_from_its_statuses_and_no_others(flows, status):
    task, allowed = task_that_is(status, flows), set()
    assert task.status == status.split()[0]
    for name in ("retry", "cancel", "compensate", "rerun"):
        with transaction.atomic():
            try:
                getattr(engine, name)(task, reason="r", **{"repeat_effects": True} if name == "rerun" else {})
                allowed.add(name)
            except Conflict:
                assert Task.objects.get().audit_sequence == task.audit_sequence
            transaction.set_rollback(True)
    assert allowed == ALLOWED[status]


def test_cancelling_a_waiting_task_withdraws_its_request(flows, cast):
    Shop(GATED)
    task = engine.cancel(flows.start("flow").thread_id, reason="Not needed", by=cast.operator)
    assert (task.status, task.reason) == ("cancelled", "Cancelled by operator: Not needed")
    assert ApprovalRequest.objects.get().status == "withdrawn"


def test_cancel_lets_the_effect_in_flight_finish_and_starts_nothing_new():
    shop = Shop()
    task = engine.start("flow", {})
    frozen = Frozen(task)
    assert engine.cancel(task, reason="r").status == "running"
    assert frozen.thaw() is None
    assert (run(task).status, task.effects.get().status, shop.log) == ("cancelled", "done", ["a"])


@pytest.mark.parametrize("kind", ["external", "idempotent"])
def test_cancel_waits_until_an_unknown_effect_is_settled_and_never_repeats_it(kind):
    shop = Shop(without=["a.check"], a={"effect": kind})
    task = engine.start("flow", {})
    Frozen(task).worker.die()
    engine.cancel(task, reason="r")
    advance(16)
    engine.resolve(run(task).effect_id, happened=False, reason="r")
    assert (run(task).status, shop.log) == ("cancelled", [])


@pytest.mark.parametrize("kind", ["none", "database"])
def test_cancel_is_immediate_when_the_step_in_flight_can_change_nothing(kind):
    Shop(a={"effect": kind})
    task = engine.start("flow", {})
    frozen = Frozen(task)
    assert engine.cancel(task, reason="r").status == "cancelled"
    frozen.thaw()
    assert (run(task).state, task.effects.filter(status="done").count()) == ("A", 0)


def test_a_rerun_is_a_linked_thread_and_is_refused_while_effects_stand(flows, cast):
    shop = Shop()
    first = flows.start("flow", {"n": 1}, by=cast.agent, budget=5)
    with pytest.raises(Conflict, match="still stand, and would be repeated: a, b, c"):
        engine.rerun(first.thread_id, reason="r")
    first.compensate()
    second = engine.rerun(first.thread_id, reason="r", by=cast.operator)
    assert (second.rerun_of, second.requester, second.budget) == (first.task, cast.agent, 5)
    with pytest.raises(Conflict, match="already being run again"):
        engine.rerun(first.thread_id, reason="a double click")
    assert (run(second).effects.first().arguments, first.status) == ({"n": 1}, "compensated")
    with pytest.raises(Conflict, match=f"Effects of {second.thread_id}"):
        engine.rerun(first.thread_id, reason="r")
    with pytest.raises(Invalid, match=r"input\.n"):
        engine.rerun(second, reason="r", input={"n": "x"}, repeat_effects=True)
    third = engine.rerun(second, reason="r", input={"n": 2}, repeat_effects=True)
    assert (run(third).effects.first().arguments, shop.log.count("a")) == ({"n": 2}, 3)


def test_a_paused_action_holds_every_task_and_spends_no_retries(cast):
    shop = Shop(Shop.ROWS + "B | error | retry_count < 1 | | B", "backoff: 0")
    under_way, waiting = engine.start("flow", {}), engine.start("flow", {})
    frozen = Frozen(under_way)
    engine.pause("b", reason="Their outage", by=cast.operator)
    assert frozen.thaw() is None
    advance(10**6)
    assert [(run(t).status, run(t).state, run(t).sequence) for t in (under_way, waiting)] == [
        ("queued", "B", 2)
    ] * 2
    engine.resume("b", reason="It is over", by=cast.operator)
    shop.refuse("b")
    assert [run(t).status for t in (under_way, waiting)] == ["completed"] * 2
    assert list(
        AuditEntry.objects.filter(actor="operator").order_by("id").values_list("action", "result")
    ) == [("pause", "b"), ("resume", "b")]
    with pytest.raises(NotFound):
        engine.pause("nothing", reason="r")


def test_spending_past_the_budget_stops_even_a_free_action_but_not_the_tables_answer_to_that(flows):
    Shop()
    flows.stub("a", lambda step, n: step.spend(0.4))
    told = flows.stub("b")
    publish(
        "INIT | task_received | | | A\nA | done | | a | A\nA | budget_exceeded | budget.remaining < 0 | b | @cancelled"
    )
    thread = flows.start("flow", budget=1)
    assert (thread.status, float(thread.task.spent), len(told.calls)) == ("cancelled", 1.2, 1)
