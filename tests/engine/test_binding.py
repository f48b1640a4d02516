"""A gate binds the effects that follow it, with no option set."""

import pytest
from typing_extensions import TypedDict

from agentflow import NotPerformed, action, engine
from agentflow.machine.errors import Forbidden, Invalid
from agentflow.records.verify import verify
from tests.support.tables import publish

GATE = "INIT | task_received | | | GATE\nGATE | reject | | | @cancelled\n"
THROUGH_A_STEP = (
    GATE + "GATE | approve | | | STEP\nSTEP | done | | step | PAY\nPAY | paid | | pay | @completed"
)
STRAIGHT = GATE + "GATE | approve | | | PAY\nPAY | paid | | pay | @completed"
TWO_GATES = """
INIT | task_received | | | MANAGER
MANAGER | approve | | | BOOK
BOOK | booked | | book | FINANCE
FINANCE | approve | | | PAY
PAY | paid | | pay | @completed
"""


class Ticket(TypedDict):
    ticket: str


class Bank:
    """`pay` sets no option. `returns` is what `step` gives, and `refusals` how often `pay` fails first."""

    def __init__(self):
        self.paid, self.booked, self.returns, self.refusals = [], [], {}, 0

        @action(emits="paid")
        def pay(step, amount: int, to: str = "us", ticket: str = ""):
            if self.refusals:
                self.refusals -= 1
                raise NotPerformed("closed")
            self.paid.append((amount, to, ticket) if ticket else (amount, to))

        @action(emits="done", effect="none")
        def step(step):
            return self.returns

        @action(emits="done", effect="none")
        def double(step, amount: int):
            return {"total": 2 * amount}

        @action(emits="done", effect="none")
        def file_ticket(step) -> Ticket:
            return {"ticket": "T-1"}

        @action(emits="booked")
        def book(step, to: str = "us"):
            self.booked.append(to)


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def approved(flows, bank):
    def start(rows, settings="", **given):
        publish(rows, settings)
        thread = flows.start("flow", {"amount": 100} | given)
        thread.decide("approve")
        return thread

    yield start
    assert verify().problems == []


def is_stopped(thread):
    return (thread.status, thread.task.cause) == ("failed", "approval_required")


def test_a_later_steps_change_stops_the_effect_until_the_gate_has_approved_the_new_value(approved, bank):
    bank.returns = {"amount": 99_999}
    thread = approved(THROUGH_A_STEP)
    assert (is_stopped(thread), bank.paid) == (True, [])
    assert thread.task.reason == "pay would run with another amount than GATE approved."
    foreseen = engine.preview_retry(thread.thread_id)
    assert ([step.does for step in foreseen.steps], foreseen.approvals) == (["ask", "run"], ["GATE"])
    bank.returns = {"amount": 1}
    thread.retry()
    assert (thread.approval.subject, bank.paid) == ({"amount": 99_999}, [])
    thread.decide("approve")
    assert (thread.status, bank.paid, thread.path[-3:]) == (
        "completed",
        [(99_999, "us")],
        ["GATE", "PAY", "PAY"],
    )
    assert thread.task.effects.get().grant.approved() == {"amount": 99_999}


def test_a_built_in_action_is_bound_too(approved, bank, endpoint, settings):
    settings.AGENTFLOW_HTTP_HOSTS, bank.returns = [endpoint.host], {"amount": 99_999}
    post = """PAY | responded | | http_request | @completed | with: {body: "{'amount': context.amount}"}"""
    thread = approved(THROUGH_A_STEP.replace("PAY | paid | | pay | @completed", post), url=endpoint.url)
    assert (is_stopped(thread), endpoint.received) == (True, [])


@pytest.mark.parametrize("settings", ["", "states: {PAY: {approved_by: GATE}}"])
@pytest.mark.parametrize("correction", [{"amount": 900_000}, {"to": "them"}])
def test_a_correction_is_a_change(approved, bank, settings, correction):
    bank.refusals = 1
    thread = approved(STRAIGHT, settings)
    thread.retry(context=correction)
    assert (is_stopped(thread), bank.paid) == (True, [])
    thread.retry()
    thread.decide("reject")
    assert (thread.status, bank.paid) == ("cancelled", [])


def test_a_value_that_is_corrected_back_needs_no_new_approval(approved, bank):
    bank.returns = {"amount": 5}
    thread = approved(THROUGH_A_STEP)
    thread.retry(context={"amount": 100})
    assert (thread.status, bank.paid) == ("completed", [(100, "us")])


@pytest.mark.parametrize(
    "rows",
    [
        "STEP | done | | step | PAY | set: {total: context.amount}\nPAY | paid | | pay | @completed | with: {amount: context.total}",
        "STEP | done | | step | TWO\nTWO | done | | double | PAY\nPAY | paid | | pay | @completed | with: {amount: context.total}",
        "STEP | done | | step | PAY\nPAY | paid | | pay | @completed | with: {amount: event.data.amount}",
        "STEP | done | | step | PAY\nPAY | paid | | pay | @completed | with: {amount: \"context['am' + 'ount']\"}",
        "STEP | done | | step | PAY | set: {total: context.amount, amount: '100'}\nPAY | paid | | pay | @completed | with: {amount: context.total}",
    ],
)
def test_copying_a_changed_value_hides_nothing(approved, bank, rows):
    bank.returns = {"amount": 99_999}
    thread = approved(GATE + "GATE | approve | | | STEP\n" + rows)
    assert (is_stopped(thread), bank.paid) == (True, [])


def test_an_event_cannot_change_an_approved_value_and_can_bring_a_new_one(approved, bank):
    rows = GATE + "GATE | approve | | | WAIT\nWAIT | go | | | PAY\nPAY | paid | | pay | @completed"
    changed, added = (approved(rows, "states: {WAIT: {accepts: [amount, ticket]}}") for _ in range(2))
    changed.send("go", {"amount": 7})
    added.send("go", {"amount": 100, "ticket": "T-9"})
    assert (is_stopped(changed), bank.paid) == (True, [(100, "us", "T-9")])


def test_a_step_may_supply_what_it_declares_or_what_is_required_but_not_replace_a_default(approved, bank):
    assert approved(THROUGH_A_STEP.replace("| step |", "| file_ticket |")).status == "completed"
    rows = THROUGH_A_STEP.replace("| step |", "| double |") + " | with: {amount: context.total}"
    assert (approved(rows).status, bank.paid) == ("completed", [(100, "us", "T-1"), (200, "us")])
    bank.returns = {"to": "them"}
    assert is_stopped(approved(THROUGH_A_STEP))


def test_a_value_that_the_gate_did_not_show_must_stay_as_it_was_and_is_shown_once_it_has_changed(
    approved, bank
):
    settings = "states: {GATE: {approval: {subject: [amount]}}}"
    assert (approved(THROUGH_A_STEP, settings, to="a").status, bank.paid) == ("completed", [(100, "a")])
    bank.returns = {"to": "b"}
    thread = approved(THROUGH_A_STEP, settings, to="a", unread="x")
    assert is_stopped(thread)
    thread.retry()
    assert thread.approval.subject == {"amount": 100, "to": "b"}
    thread.decide("approve")
    assert bank.paid[1:] == [(100, "b")]


def test_a_change_to_a_part_that_the_effect_does_not_read_stops_nothing(approved, bank):
    bank.returns = {"order": {"total": 100, "note": "later"}}
    thread = approved(THROUGH_A_STEP + " | with: {amount: context.order.total}", order={"total": 100})
    assert (thread.status, bank.paid) == ("completed", [(100, "us")])


def test_what_a_rule_reads_is_bound_when_the_rule_grants_by_itself(flows, bank):
    bank.returns = {"amount": 99_999}
    publish(
        THROUGH_A_STEP,
        "states: {GATE: {approval: {subject: [], rules: [{when: context.amount < 500, quorum: 0}]}}}",
    )
    thread = flows.start("flow", {"amount": 100})
    assert (is_stopped(thread), bank.paid) == (True, [])
    thread.retry()
    assert (thread.approval.subject, bank.paid) == ({"amount": 99_999}, [])


def test_each_part_of_an_approved_list_is_approved(approved, bank):
    rows = """GATE | approve | | | PAY
    PAY | paid | context.n + 1 < size(context.items) | pay | PAY | with: {amount: "context.items[context.n]"}, set: {n: context.n + 1}
    PAY | paid | | | @completed"""
    thread = approved(GATE + rows, items=[1, 2, 3], n=0)
    assert (thread.status, [amount for amount, _ in bank.paid]) == ("completed", [1, 2, 3])


def test_a_step_cannot_choose_another_part_than_the_approver_saw_chosen(approved, bank):
    bank.returns = {"n": 1}
    assert is_stopped(
        approved(THROUGH_A_STEP + ' | with: {amount: "context.items[context.n]"}', items=[1, 999], n=0)
    )


@pytest.mark.parametrize(
    "settings", ["", "states: {PAY: {approved_by: GATE}, GATE: {approval: {subject: [amount]}}}"]
)
@pytest.mark.parametrize("key", ["cents", "amount"])
def test_a_value_that_set_works_out_is_approved_only_if_the_page_showed_it(approved, bank, settings, key):
    pay = f"PAY | paid | | pay | @completed | with: {{amount: context.{key}}}"
    thread = approved(
        GATE + f"GATE | approve | | | PAY | set: {{{key}: context.amount * 100}}\n{pay}", settings
    )
    assert (thread.status, bank.paid) == ("completed", [(10_000, "us")])
    forks = "".join(
        f"WAIT | {name} | | | PAY | set: {{{key}: context.amount * {n}}}\n"
        for name, n in (("low", 2), ("high", 900))
    )
    thread = approved(f"{GATE}GATE | approve | | | WAIT\n{forks}{pay}", settings)
    thread.send("high")
    # By default, a new key may also hold a value that the page only named.
    assert is_stopped(thread) == bool(settings or key == "amount")


def test_approved_by_names_the_gates_that_bind_and_an_empty_list_names_none(approved, bank):
    rows = TWO_GATES.replace("booked | | book", "done | | step")
    bank.returns = {"amount": 7}
    for named, stops in (("FINANCE", False), ("[MANAGER, FINANCE]", True), ("[]", False)):
        thread = approved(rows, f"states: {{PAY: {{approved_by: {named}}}}}")
        thread.decide("approve")
        assert is_stopped(thread) == stops
    assert bank.paid == [(7, "us")] * 2


def test_one_retry_asks_each_gate_that_objects_in_turn(approved, bank):
    bank.refusals = 1
    thread = approved(TWO_GATES)
    thread.decide("approve")
    thread.retry(context={"amount": 7})
    thread.retry()
    for gate in ("MANAGER", "FINANCE"):
        assert (thread.approval.gate, thread.approval.subject, bank.paid) == (gate, {"amount": 7}, [])
        thread.decide("approve")
    assert (thread.status, bank.paid, bank.booked) == ("completed", [(7, "us")], ["us"])


def test_an_edit_at_a_later_gate_goes_back_to_the_first_and_keeps_edits_and_effects(flows, bank):
    publish(
        TWO_GATES,
        "states: {MANAGER: {approval: {editable: [to]}}, FINANCE: {approval: {editable: [amount]}}}",
    )
    thread = flows.start("flow", {"amount": 15_000, "to": "a"})
    thread.decide("approve", edits={"to": "b"})
    thread.decide("approve", edits={"amount": 90_000})
    assert (thread.approval.gate, thread.approval.subject, bank.paid) == (
        "MANAGER",
        {"amount": 90_000, "to": "b"},
        [],
    )
    thread.decide("approve")
    assert (thread.approval.gate, bank.paid) == ("FINANCE", [])
    thread.decide("approve")
    assert (thread.status, bank.paid, bank.booked) == ("completed", [(90_000, "b")], ["b"])


def test_an_edit_that_a_done_effect_had_read_gives_a_conflict(approved, bank):
    thread = approved(TWO_GATES, "states: {FINANCE: {approval: {editable: [to]}}}", to="a")
    thread.decide("approve", edits={"to": "b"})
    thread.decide("approve")
    assert (thread.task.cause, bank.booked, bank.paid) == ("effect_conflict", ["a"], [])


def test_an_edit_to_what_the_first_gate_did_not_see_goes_straight_on(approved, bank):
    rows = TWO_GATES.replace("booked | | book", "done | | step")
    thread = approved(
        rows,
        "states: {MANAGER: {approval: {subject: [amount]}}, FINANCE: {approval: {editable: [to]}}}",
        to="a",
    )
    thread.decide("approve", edits={"to": "b"})
    assert (thread.status, bank.paid) == ("completed", [(100, "b")])


BY_AMOUNT = """
INIT | task_received | context.amount > 10000 | | FINANCE
INIT | task_received | context.amount > 1000 | | MANAGER
INIT | task_received | | | PAY
MANAGER | approve | | | PAY
FINANCE | approve | | | PAY
PAY | paid | | pay | @completed
"""


@pytest.mark.parametrize("checkpoint", [None, 1])
def test_a_correction_resumes_before_the_guard_that_read_the_old_value(flows, bank, checkpoint):
    bank.refusals = 2
    publish(BY_AMOUNT)
    thread = flows.start("flow", {"amount": 100})
    thread.retry(context={"to": "b"})
    thread.retry(context={"amount": 900_000}, checkpoint=checkpoint)
    assert (thread.approval.gate, bank.paid) == ("FINANCE", [])
    thread.decide("approve")
    assert bank.paid == [(900_000, "us" if checkpoint else "b")]


def test_a_correction_outlasts_the_step_whose_result_a_guard_read(flows, bank):
    bank.refusals, bank.returns = 1, {"amount": 100}
    rows = BY_AMOUNT.replace("INIT | task_received", "STEP | done").replace("| | FINANCE", "| step | FINANCE")
    publish("INIT | task_received | | | STEP" + rows)
    thread = flows.start("flow")
    thread.retry(context={"amount": 900_000})
    assert (thread.approval.gate, thread.approval.subject, bank.paid) == ("FINANCE", {"amount": 900_000}, [])


def test_an_edit_that_a_guard_would_have_sent_to_another_gate_goes_there(flows, bank):
    publish(BY_AMOUNT, "states: {MANAGER: {approval: {editable: [amount]}}}")
    within, beyond = (flows.start("flow", {"amount": 2000}) for _ in range(2))
    within.decide("approve", edits={"amount": 3000})
    beyond.decide("approve", edits={"amount": 90_000})
    assert (beyond.approval.gate, bank.paid) == ("FINANCE", [(3000, "us")])
    beyond.decide("approve")
    assert bank.paid[1:] == [(90_000, "us")]


def test_a_rewind_round_the_gate_ends_no_binding(approved, bank):
    bank.refusals = 1
    thread = approved(BY_AMOUNT, amount=2000)
    thread.retry(context={"amount": 999, "to": "them"})
    assert (is_stopped(thread), bank.paid) == (True, [])


def test_no_rewind_brings_back_an_approval_once_the_gate_has_been_asked_again(approved, bank):
    bank.returns = {"amount": 7}
    thread = approved(THROUGH_A_STEP.replace("@cancelled", "F\nF | retry | | | @checkpoint"))
    thread.retry()
    thread.decide("reject")
    thread.retry(checkpoint=3, context={"amount": 100})
    assert (thread.status != "completed", bank.paid) == (True, [])


LOOP = """
INIT | task_received | | | PLAN
PLAN | done | context.amount == 0 | step | @completed
PLAN | done | context.amount > 50 | | GATE
PLAN | done | | | PAY
GATE | approve | | | CHECK
CHECK | go | | | PAY
CHECK | again | | | PLAN
PAY | paid | | pay | NEXT
NEXT | go | | | PLAN
"""


def test_the_binding_ends_when_a_loop_begins_again_after_its_effect_and_not_before(approved, bank):
    used, unused = approved(LOOP), approved(LOOP)
    bank.returns = {"amount": 7}
    used.send("go")
    used.send("go")
    unused.send("again")
    assert (bank.paid, is_stopped(unused)) == ([(100, "us"), (7, "us")], True)


def test_in_a_second_round_the_steps_after_the_gate_do_not_count_as_before_it(approved, bank):
    rows = """GATE | approve | | | BOOK
    BOOK | booked | | book | STEP
    STEP | done | | step | PAY
    PAY | paid | | pay | GATE"""
    thread = approved(GATE + rows, to="a")
    bank.returns = {"amount": 7}
    thread.decide("approve")
    assert (is_stopped(thread), bank.paid) == (True, [(100, "a")])


def test_a_misspelt_key_is_refused_in_an_input_and_in_a_correction(approved, bank):
    bank.refusals = 1
    thread = approved(STRAIGHT, notes="kept", tickets_sold=3)
    with pytest.raises(Invalid, match=r"Nothing reads input.tikcet, and ticket is missing"):
        engine.start("flow", {"amount": 1, "tikcet": "T"})
    with pytest.raises(Invalid, match=r"Nothing reads context.Ticket"):
        thread.retry(context={"Ticket": "T"})
    assert engine.start("flow", {"amount": 1, "ticket": "T", "tikcet": "T"}).status == "waiting"


CHILD = "INIT | task_received | | | STEP\nSTEP | done | | step | PAY\nPAY | paid | | pay | @completed"
PARENT = GATE + "GATE | approve | | | KIDS\nKIDS | children_completed | | | @completed"
KIDS = "states: {KIDS: {children: {workflow: child, with: {amount: context.amount}}}}"


def test_a_child_is_bound_by_its_parents_gate(approved, bank):
    publish(CHILD, "child_only: true", "child")
    done = approved(PARENT, KIDS)
    with pytest.raises(Forbidden, match="cannot be given another"):
        engine.rerun(done.task.children.get(), reason="r", input={"amount": 5}, repeat_effects=True)
    bank.returns = {"amount": 99_999}
    child = approved(PARENT, KIDS).task.children.get()
    assert (child.cause, "the parent task's gate" in child.reason) == ("approval_required", True)
    assert (done.status, bank.paid) == ("completed", [(100, "us")])


def test_a_changed_value_is_not_handed_to_a_child(approved, bank):
    publish("INIT | task_received | | pay | @completed", "child_only: true", "child")
    bank.returns = {"amount": 99_999}
    thread = approved(PARENT.replace("| | | KIDS", "| | step | KIDS"), KIDS)
    assert (is_stopped(thread), thread.task.child_count) == (True, 0)
    thread.retry()
    thread.decide("approve")
    assert (thread.status, bank.paid) == ("completed", [(99_999, "us")])


def test_a_child_that_only_its_parents_gate_guards_must_be_child_only(database, bank):
    publish(CHILD, name="child")
    with pytest.raises(Invalid, match=r"Only the gate GATE of flow guards the effects of child.*child_only"):
        publish(PARENT, KIDS)
    publish(CHILD, "child_only: true", "child")
    publish(PARENT, KIDS)
    with pytest.raises(Forbidden, match="only a parent task"):
        engine.start("child", {"amount": 1})
    with pytest.raises(Invalid, match="Set `child_only: true`"):
        publish(CHILD, name="child")
    publish(STRAIGHT, name="child")
    assert engine.start("child", {"amount": 1}).status == "waiting"


def test_a_grandchild_must_be_child_only_too(database, bank):
    publish(CHILD, name="leaf")
    publish(
        "INIT | task_received | | | KIDS\nKIDS | children_completed | | | @completed",
        "child_only: true\n" + KIDS.replace("child,", "leaf,"),
        "child",
    )
    with pytest.raises(Invalid, match="guards the effects of leaf"):
        publish(PARENT, KIDS)
