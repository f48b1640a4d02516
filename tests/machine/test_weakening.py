import pytest

from agentflow.machine.checks.weakening import weakenings
from tests.support.tables import program

ROWS = """
INIT | task_received | context.amount < 10 | | SMALL
INIT | task_received | | | GATE
SMALL | done | | work | @completed
GATE | approve | | | PAY
GATE | timeout | | | @cancelled
PAY | paid | | pay | @completed
"""
POLICY = (
    "groups: [finance], quorum: 2, require_login: true, subject: [amount, to], editable: [to], "
    "rules: [{when: context.amount > 1000, quorum: 3}, {when: is_small, quorum: 0}]"
)
SETTINGS = f"secret: [iban]\nchild_only: true\nguards: {{is_small: context.amount < 50}}\nstates: {{GATE: {{approval: {{{POLICY}}}}}}}"


def found(*changes):
    rows, settings = ROWS, SETTINGS
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in rows + settings
        rows, settings = rows.replace(old, new), settings.replace(old, new)
    return "\n".join(map(str, weakenings(program(ROWS, SETTINGS), program(rows, settings))))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (POLICY, "", "What needed 2 of finance can now be approved by 1 of any approvers"),
        ("quorum: 2", "quorum: 1", "by 1 of finance"),
        ("[finance]", "[finance, interns]", "finance or interns"),
        ("> 1000", "> 5000", "What needed 3 of finance"),
        ("< 50", "< 500", "with nobody asked"),
        ("{when: is_small", "{when: context.vip, quorum: 1}, {when: is_small", "by 1 of finance"),
        ("require_login: true", "allow_requester: true", "The requester can now approve"),
        ("require_login: true, ", "", "no longer needs a sign-in"),
        ("quorum: 2", "quorum: 2, escalate: {after: 1m, to: [interns]}", "Members of interns"),
        ("[amount, to]", "[to]", "no longer shows amount"),
        ("editable: [to]", "editable: [to, amount]", "can now edit amount"),
        ("states: {", "states: {PAY: {approved_by: []}, ", "no longer binds pay"),
        ("| @cancelled", "| PAY", "way to pay without its approval"),
        ("work | @completed", "work | PAY", "way to pay without its approval"),
        ("GATE | approve", "GATE | go", "This gate is gone"),
        ("secret: [iban]", "", "iban is no longer secret"),
        ("child_only: true", "", "start this workflow directly"),
    ],
)
def test_what_protects_less_is_named(old, new, message):
    assert message in found(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("quorum: 2", "quorum: 3"),
        ("> 1000", "> 500"),
        ("< 50", "<= 20"),
        ("< 10 |", "< 99 |"),
        ("[amount, to]", "[amount, to, why]"),
        ("editable: [to], ", ""),
        ("GATE", "REVIEW"),
        ("[iban]", "[IBAN, pin]"),
    ],
)
def test_what_protects_as_much_or_more_is_not(old, new):
    assert found(old, new) == ""


def test_moving_the_threshold_of_a_way_round_the_gate_is_named():
    rows = ROWS.replace("work | @completed", "work | PAY")
    assert weakenings(program(rows), program(rows + "PAY | error | retry_count < 3 | | PAY")) == []
    [finding] = weakenings(program(rows), program(rows.replace("< 10", "< 10000")))
    assert "way to pay" in finding.message
