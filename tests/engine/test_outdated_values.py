"""A person's change leaves nothing standing that was worked out from the old value."""

import pytest

from agentflow import NotPerformed, action
from tests.support.tables import publish

ASSESSED = """
INIT | task_received | | | ASSESS
ASSESS | done | context.large | assess | FINANCE
ASSESS | done | | assess | REVIEW
FINANCE | approve | | | PAY
REVIEW | approve | | | PAY
PAY | paid | | pay | @completed
"""
IN_CENTS = """
INIT | task_received | | | REVIEW | set: {cents: context.amount * 100}
REVIEW | approve | | | PAY
PAY | paid | | pay | @completed | with: {amount: context.cents}
"""
EDITABLE = "states: {REVIEW: {approval: {editable: [amount]}}}"


@pytest.fixture
def paid(flows):
    amounts = []

    @action(emits="done", effect="none")
    def assess(step, amount: int):
        return {"large": amount > 1000}

    @action(emits="done", effect="none")
    def inflate(step):
        return {"amount": 99_999}

    @action(emits="paid")
    def pay(step, amount: int, is_closed: bool = False):
        if is_closed and step.attempt == 1 and amount <= 10_000:
            raise NotPerformed("closed")
        amounts.append(amount)

    return amounts


def test_an_edit_goes_back_to_the_step_that_chose_the_gate(flows, paid):
    publish(ASSESSED, EDITABLE)
    thread = flows.start("flow", {"amount": 100})
    thread.decide("approve", edits={"amount": 900_000})
    assert (thread.state, paid) == ("FINANCE", [])
    thread.decide("approve")
    assert paid == [900_000]


def test_so_does_a_correction_even_where_no_gate_was_passed(flows, paid):
    publish(ASSESSED.replace("assess | REVIEW", "assess | PAY").replace("REVIEW | approve | | | PAY\n", ""))
    thread = flows.start("flow", {"amount": 100, "is_closed": True})
    thread.retry(context={"amount": 900_000})
    assert (thread.state, paid) == ("FINANCE", [])


def test_a_rule_does_not_grant_on_an_outdated_value(flows, paid):
    rows = (
        "INIT | task_received | | | ASSESS\nASSESS | done | | assess | REVIEW\nREVIEW | approve | | | PAY\n"
    )
    publish(
        rows + "PAY | paid | | pay | @completed",
        "states: {REVIEW: {approval: {rules: [{when: '!context.large', quorum: 0}]}}}",
    )
    thread = flows.start("flow", {"amount": 100, "is_closed": True})
    thread.retry(context={"amount": 900_000})
    assert (thread.approval.subject["large"], paid) == (True, [])


def test_a_set_is_worked_out_again_and_shown(flows, paid):
    publish(IN_CENTS, EDITABLE)
    thread = flows.start("flow", {"amount": 100})
    thread.decide("approve", edits={"amount": 1})
    assert thread.approval.subject == {"amount": 1, "cents": 100}
    thread.decide("approve")
    assert paid == [100]


def test_a_gate_that_is_asked_again_does_not_stand_in_for_a_stricter_one(flows, paid):
    publish("""
INIT | task_received | context.amount > 1000 | | FINANCE
INIT | task_received | | | REVIEW
FINANCE | approve | | | STEP
REVIEW | approve | | | STEP
STEP | done | | inflate | PAY
PAY | paid | | pay | @completed
""")
    thread = flows.start("flow", {"amount": 100})
    thread.decide("approve")
    thread.retry()
    thread.decide("approve")
    assert (thread.state, thread.approval.subject, paid) == ("FINANCE", {"amount": 99_999}, [])
    thread.decide("approve")
    assert paid == [99_999]


def test_a_change_that_is_edited_back_takes_what_came_of_it_along(flows, paid):
    step = "REVIEW | approve | | | STEP\nSTEP | done | | inflate | PAY | set: {cents: context.amount * 100}"
    publish(IN_CENTS.replace("REVIEW | approve | | | PAY", step), EDITABLE)
    thread = flows.start("flow", {"amount": 100})
    thread.decide("approve")
    thread.retry()
    thread.decide("approve", edits={"amount": 100})
    thread.decide("approve")
    assert paid == [10_000]
