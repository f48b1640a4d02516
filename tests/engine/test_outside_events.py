from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from agentflow import NotPerformed, action, engine
from agentflow.engine.state import clock
from agentflow.machine.errors import Conflict, Invalid, TooLarge
from agentflow.records.models import Task
from agentflow.records.verify import verify
from approvals.models import ApprovalRequest
from tests.support.inline import advance, answer, run
from tests.support.shop import Shop
from tests.support.tables import publish

ROWS = """
INIT | task_received | | | G
G | approve | | | W
W | shipped | has(event.data.tracking) | | A
W | timeout | | | @cancelled
A | done | | a | LAST
LAST | signed | | | @completed
* | called_off | | | @cancelled
"""
SETTINGS = "states: {G: {deadline: 2h}, W: {deadline: 2h, accepts: [tracking], ignores: [n]}}"


@pytest.fixture
def thread(flows):
    Shop(ROWS, SETTINGS)
    return flows.start("flow", {"n": 1})


def send(thread, name="shipped", **options):
    return engine.send_event(thread.thread_id, name, **{"data": {"tracking": "t1", "n": 9}} | options)


def test_an_event_counts_once_and_merges_only_what_is_accepted(flows, thread):
    thread.decide("approve")
    assert [send(thread, id="e1"), send(thread, id="e1")] == ["delivered", "duplicate"]
    flows.run()
    assert thread.context == {"n": 1, "tracking": "t1", "a": 1}
    thread.send("signed")
    assert (thread.status, send(thread, id="e1")) == ("completed", "duplicate")
    with pytest.raises(Conflict, match="completed"):
        send(thread, id="e2")


def test_events_that_come_early_are_held_for_the_states_that_wait_for_them(thread):
    assert [
        send(thread, "signed", data={}),
        send(thread, data={}),
        send(thread, id="e"),
        send(thread, id="e"),
    ] == [
        *["held"] * 3,
        "duplicate",
    ]
    assert thread.context == {"n": 1}
    thread.decide("approve")
    assert (thread.status, thread.context["tracking"], thread.task.held) == ("completed", "t1", 1)


def test_an_event_that_no_state_will_take_is_refused(thread):
    thread.decide("approve")
    with pytest.raises(Conflict, match="no row accepts"):
        send(thread, data={})
    thread.send("shipped", {"tracking": "t"})
    with pytest.raises(Conflict, match="no later state"):
        send(thread)


@pytest.mark.parametrize(
    "name", ["approve", "done", "timeout", "retry", "answered", "task_received", "shiped", ""]
)
def test_only_the_tables_outside_events_can_be_sent(thread, name):
    with pytest.raises(Invalid, match=r"owns it|has no event"):
        send(thread, name)


def test_an_event_that_takes_a_task_out_of_a_gate_withdraws_the_request(thread):
    thread.send("called_off")
    assert (thread.status, ApprovalRequest.objects.get().status) == ("cancelled", "withdrawn")


def test_a_task_holds_only_so_many(thread):
    assert {send(thread) for _ in range(100)} == {"held"}
    with pytest.raises(TooLarge):
        send(thread)


@pytest.mark.parametrize(
    "night", [datetime(2026, 3, 29, 0, 30, tzinfo=UTC), datetime(2026, 10, 25, 0, 30, tzinfo=UTC)]
)
def test_a_deadline_across_a_clock_change_is_7200_seconds(settings, monkeypatch, night):
    settings.TIME_ZONE = "Europe/Madrid"
    Shop(ROWS, SETTINGS)
    read = clock.Clock.__init__
    monkeypatch.setattr(clock.Clock, "__init__", lambda self, _: read(self, timezone.localtime(night)))
    task = engine.start("flow", {})
    deadline = Task.objects.get(pk=task.pk).deadline
    assert timezone.localtime(deadline).utcoffset() != timezone.localtime(night).utcoffset()
    assert timedelta(seconds=7200) <= deadline - night < timedelta(seconds=7202)


def test_an_answer_that_comes_late_while_no_worker_runs_is_refused_and_the_deadline_fires_once(
    settings, cast
):
    settings.TIME_ZONE = "Europe/Madrid"
    Shop(ROWS, SETTINGS)
    at_gate, at_wait = engine.start("flow", {}), engine.start("flow", {})
    answer(at_wait, cast.approver)
    advance(7190)
    assert (run(at_gate).status, run(at_wait).status) == ("waiting", "waiting")
    advance(11)
    with pytest.raises(Conflict, match="deadline"):
        answer(at_gate, cast.approver)
    with pytest.raises(Conflict, match="deadline"):
        send(at_wait)
    run()
    advance(7200)
    assert [run(task).checkpoints.filter(event="timeout").count() for task in (at_gate, at_wait)] == [1, 1]


def test_data_that_the_next_action_would_refuse_is_refused_and_leaves_its_id_unused():
    @action(emits="done", effect="none")
    def announce(step, tracking: str): ...

    publish(
        "INIT | task_received | | | W\nW | shipped | | | A\nA | done | | announce | @completed",
        "states: {W: {accepts: [tracking]}}",
        "parcel",
    )
    task = engine.start("parcel", {})
    with pytest.raises(Invalid, match=r"data\.tracking"):
        engine.send_event(task, "shipped", data={"tracking": 5}, id="1")
    assert engine.send_event(task, "shipped", data={"tracking": "T"}, id="1") == "delivered"


@pytest.mark.parametrize("is_early", [False, True])
def test_data_that_would_be_dropped_is_refused_and_its_id_stays_free(api, cast, thread, is_early):
    def post(**data):
        return api(
            cast.operator, f"/tasks/{thread.thread_id}/events", {"event": "shipped", "id": "e", "data": data}
        )

    if not is_early:
        thread.decide("approve")
    refused = post(tracking="t1", address="New Street 1")
    assert (refused.status_code, "data.address would be lost" in refused.json()["detail"]) == (422, True)
    assert "Did you mean 'tracking'" in post(tracking="t1", trackng="t2").json()["detail"]
    assert post(tracking="t1", n=2).status_code == (202 if is_early else 200)


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ("W | moved | event.data.address != '' | | @completed", ""),
        ("W | moved | | | @completed | set: {to: event.data.address}", ""),
        ("W | moved | | | @completed | set: {all: event.data}", ""),
        ("W | moved | is_near | | @completed", "guards: {is_near: \"event.data['address'] != ''\"}"),
        ("W | moved | | | A\nA | done | | a | @completed | with: {n: size(event.data.address)}", ""),
        ("W | moved | | | @completed", "states: {W: {ignores: ['*']}}"),
    ],
)
def test_data_that_a_state_reads_or_ignores_is_taken(flows, row, settings):
    Shop("INIT | task_received | | | W\n" + row, settings)
    thread = flows.start("flow")
    thread.send("moved", {"address": "New Street 1"})
    assert thread.status == "completed"


def test_an_early_event_that_reaches_a_state_which_would_drop_its_data_stops_the_task(flows):
    rows = (
        "INIT | task_received | | | G\nG | approve | | | ONE\nONE | go | | | TWO\nTWO | go | | | @completed"
    )
    publish(rows, "states: {TWO: {accepts: [address]}}")
    thread = flows.start("flow")
    thread.send("go", {"address": "New Street 1"})
    thread.decide("approve")
    assert (thread.state, thread.task.cause, "data.address" in thread.task.reason) == (
        "ONE",
        "event_refused",
        True,
    )


REFUND = """
INIT | task_received | | | COOL
COOL | timeout | | | REFUND
COOL | keep | | | THANK | set: {note: event.data.note}
REFUND | done | | refund | @completed
THANK | done | | thank | @completed
"""


@pytest.fixture
def kept(flows):
    """The customer has said not to refund, and the thanks have failed."""
    calls = []

    @action(emits="done")
    def refund(step):
        calls.append("refund")

    @action(emits="done")
    def thank(step, note: str, order: int):
        calls.append(note)
        if len(calls) == 1:
            raise NotPerformed("closed")

    publish(REFUND, "states: {COOL: {deadline: 1d, accepts: [order]}}")
    thread = flows.start("flow")
    thread.send("keep", {"note": "no refund", "order": 1}, id="e1")
    return thread, calls


def test_a_rewind_applies_an_event_again_and_the_preview_says_so(flows, kept):
    thread, calls = kept
    foreseen = engine.preview_retry(thread.thread_id, checkpoint=0)
    assert ([event["id"] for event in foreseen.events], foreseen.steps[0].action) == (["e1"], "thank")
    thread.retry(checkpoint=1)
    flows.advance("2d")
    assert (thread.status, calls, verify().problems) == ("completed", ["no refund"] * 2, [])


def test_an_event_that_the_operator_drops_can_be_sent_again(kept):
    thread, calls = kept
    thread.retry(checkpoint=1, drop_events=["e1"])
    assert thread.state == "COOL"
    thread.send("keep", {"note": "mended", "order": 1}, id="e1")
    assert (thread.status, calls[-1], verify().problems) == ("completed", "mended", [])


def test_a_rewind_that_would_pass_an_event_by_is_refused(flows):
    @action(emits="done")
    def refund(step):
        raise NotPerformed("closed")

    rows = "INIT | task_received | | | PAY\nPAY | done | | refund | @completed\nPAY | error | | | ASK\n"
    publish(rows + "ASK | do_not_refund | | | OVER\nOVER | retry | | | @checkpoint")
    thread = flows.start("flow")
    thread.send("do_not_refund")
    with pytest.raises(Conflict, match="do_not_refund came after that checkpoint"):
        thread.retry(checkpoint=1)


@pytest.mark.parametrize(("name", "data"), [("shipped", {"tracking": "t2"}), ("called_off", {})])
def test_another_event_under_a_used_id_is_refused(thread, name, data):
    send(thread, id="e1")
    with pytest.raises(Conflict, match="belongs to another event"):
        send(thread, name, data=data, id="e1")


@pytest.mark.parametrize("is_early", [True, False])
@pytest.mark.parametrize(
    ("data", "why"), [({"order": 1}, "missing key 'note'"), ({"note": "", "order": "x"}, "data.order")]
)
def test_bad_data_is_refused_at_once_even_if_it_comes_early(flows, kept, is_early, data, why):
    publish(
        REFUND.replace("| COOL\n", "| FIRST\nFIRST | go | | | COOL\n", 1),
        "states: {COOL: {accepts: [order]}}",
    )
    thread = flows.start("flow")
    if not is_early:
        thread.send("go")
    with pytest.raises(Invalid, match=why):
        thread.send("keep", data)
