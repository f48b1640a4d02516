import pytest

from agentflow import action
from agentflow.engine.worker import timers
from agentflow.machine.errors import Invalid
from agentflow.records.verify import verify
from agentflow.testing import time_travel
from agentflow.testing.flows import Thread
from tests.support.tables import publish

CHILD = """
INIT | task_received | | | GATE
GATE | approve | | | PAY
GATE | reject | | | @cancelled
PAY | paid | | pay | @completed
"""
PARENT = """
INIT | task_received | | | OPEN
OPEN | opened | | open_books | FAN
FAN | children_completed | | | @completed
"""


@pytest.fixture
def books(flows):
    done = []

    @action(emits="paid", needs_approval=True, cost=1)
    def pay(step, amount: int):
        done.append(f"pay {amount}")
        return {"receipt": amount * 10}

    @pay.undo
    def refund(step, result, amount: int):
        done.append(f"refund {amount}")

    @action(emits="opened")
    def open_books(step):
        done.append("open")

    @open_books.undo
    def close_books(step, result):
        done.append("close")

    publish(CHILD, name="payment")
    publish(
        PARENT,
        "states: {FAN: {children: {workflow: payment, each: context.amounts, as: amount, into: paid}}}",
    )
    return done


def children(parent):
    return [Thread(parent.flows, child.thread_id) for child in parent.task.children.order_by("created_at")]


def test_each_child_has_its_own_gate_and_the_parent_waits_for_all(flows, books):
    parent = flows.start("flow", {"amounts": [1, 2, 2]}, budget=9)
    assert [(child.approval.subject, child.task.budget) for child in children(parent)] == [
        ({"amount": n}, 3) for n in (1, 2, 2)
    ]
    for child in reversed(children(parent)):
        assert parent.status == "waiting"
        child.decide("approve")
    assert (parent.status, parent.task.spent) == ("completed", 3)
    assert [result["receipt"] for result in parent.context["paid"]] == [10, 20, 20]
    assert not verify().problems


def test_an_empty_list_has_nothing_to_wait_for(flows, books):
    assert flows.start("flow", {"amounts": []}).context["paid"] == []


@pytest.mark.parametrize(
    ("amounts", "reason"), [("12", "must be a list"), ([1] * 1001, "the limit is 1,000")]
)
def test_a_list_that_cannot_be_used_starts_no_child(flows, books, amounts, reason):
    parent = flows.start("flow", {"amounts": amounts})
    assert (parent.status, children(parent), reason in parent.task.reason) == ("failed", [], True)


def test_a_retry_starts_again_only_the_child_that_did_not_complete(flows, books):
    parent = flows.start("flow", {"amounts": [1, 2]})
    first, second = children(parent)
    second.decide("reject", comment="no")
    first.decide("approve")
    assert (parent.status, "1 of 2 did not complete" in parent.task.reason) == ("failed", True)
    parent.retry()
    *_, third = children(parent)
    third.decide("approve")
    assert (parent.status, len(children(parent)), books) == ("completed", 3, ["open", "pay 1", "pay 2"])


def test_a_correction_cannot_replace_a_child_whose_effect_stands(flows, books):
    parent = flows.start("flow", {"amounts": [1, 2]})
    first, second = children(parent)
    first.decide("approve")
    second.decide("reject", comment="no")
    parent.retry(context={"amounts": [5, 2]})
    assert (parent.status, len(children(parent))) == ("failed", 2)
    assert f"Effects of the child {first.thread_id} still stand" in parent.task.reason


def test_cancel_and_compensation_reach_the_children_newest_first(flows, books):
    parent = flows.start("flow", {"amounts": [1, 2]})
    first, second = children(parent)
    first.decide("approve")
    request = second.approval
    parent.cancel()
    assert (parent.status, first.status, second.status) == ("cancelled", "completed", "cancelled")
    assert type(request).objects.get(pk=request.pk).status == "withdrawn"
    parent.compensate()
    assert (parent.status, first.status, books) == (
        "compensated",
        "compensated",
        ["open", "pay 1", "refund 1", "close"],
    )


def test_a_child_in_doubt_holds_up_its_parents_cancel(flows, books):
    parent = flows.start("flow", {"amounts": [1]})
    (child,) = children(parent)
    flows.crash_at("after_call", "pay")
    child.decide("approve")
    flows.advance(60)
    parent.cancel()
    assert (child.status, parent.task.is_terminal) == ("in_doubt", False)
    child.resolve(happened=True)
    assert (child.status, parent.status) == ("cancelled", "cancelled")


def test_tables_nest_and_the_requester_cannot_approve_a_grandchild(flows, books, cast):
    rows = "INIT | task_received | | | ONE\nONE | children_completed | | | @completed"
    publish(
        rows,
        "states: {ONE: {children: {workflow: flow, with: {amounts: '[context.n]'}, into: inner}}}",
        "outer",
    )
    outer = flows.start("outer", {"n": 4}, by=cast.approver)
    (grandchild,) = children(*children(outer))
    with pytest.raises(Exception, match=r"(?i)own|requested|started"):
        grandchild.decide("approve", by=cast.approver)
    grandchild.decide("approve")
    assert outer.context["inner"]["paid"][0]["receipt"] == 40


def test_a_table_that_starts_itself_comes_to_an_end(flows):
    publish(
        "INIT | task_received | | | ONE\nONE | children_completed | | | @completed",
        "states: {ONE: {children: {workflow: flow}}}",
    )
    top = flows.start("flow")
    assert type(top.task).objects.filter(reason__contains="this deep").count() == 1


def test_a_state_with_children_needs_its_row(books):
    with pytest.raises(Invalid, match="children_completed"):
        publish(
            "INIT | task_received | | | ONE\nONE | done | | | @completed",
            "states: {ONE: {children: {workflow: payment}}}",
        )


def test_the_pages_link_parent_and_children(flows, books, client, cast):
    parent = flows.start("flow", {"amounts": [1, 2]})
    first, second = children(parent)
    client.force_login(cast.operator)
    assert second.thread_id in client.get(f"/tasks/?parent={parent.thread_id}").text
    assert f"?parent={parent.thread_id}" in client.get(f"/tasks/{parent.thread_id}/").text
    assert f"/tasks/{parent.thread_id}/" in client.get(f"/tasks/{first.thread_id}/").text


@pytest.mark.parametrize("way", ["| | FALLBACK", "| open_books | FALLBACK", "| | @failed"])
def test_leaving_the_state_stops_its_children_at_once(flows, books, way):
    rows = f"{PARENT}FAN | timeout | {way}\nFAN | error | | | FALLBACK\nFALLBACK | go | | | @completed"
    publish(rows, "states: {FAN: {deadline: 1h, children: {workflow: payment, with: {amount: '1'}}}}")
    (child,) = children(flows.start("flow"))
    time_travel.backdate(3601)
    timers.fire_deadlines(of_parents=True)
    assert (child.status, child.task.approval_requests.get().status) == ("cancelled", "withdrawn")


def test_a_timeout_that_stays_in_the_state_keeps_them(flows, books):
    publish(
        f"{PARENT}FAN | timeout | | | FAN",
        "states: {FAN: {deadline: 1h, children: {workflow: payment, with: {amount: '1'}}}}",
    )
    parent = flows.start("flow")
    flows.advance("90m")
    assert [child.status for child in children(parent)] == ["waiting"]


def test_into_chooses_what_it_collects_and_too_much_is_refused_before_any_child_runs(flows, books):
    fan = (
        "states: {FAN: {children: {workflow: count, each: context.ns, with: {text: context.text}, into: %s}}}"
    )
    publish("INIT | task_received | | | @completed", name="count")
    given = {"ns": list(range(9)), "text": "x" * 1_000_000}
    publish(PARENT, fan % "all")
    parent = flows.start("flow", given)
    assert (parent.status, children(parent), "into: {all:" in parent.task.reason) == ("failed", [], True)
    publish(PARENT, fan % "{sizes: size(context.text) + context.item}")
    assert flows.start("flow", given).context["sizes"] == list(range(1_000_000, 1_000_009))
