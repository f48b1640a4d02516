import re

import pytest

from agentflow.machine.actions.registration import registry
from agentflow.machine.checks import check
from agentflow.machine.tables import formats
from agentflow.machine.tables.findings import BadTable
from tests.support.tables import REPORT, source

GOOD = """
INIT | task_received | | | WORK
WORK | done | | work | GATE
GATE | approve | | | PAY
GATE | reject | | | END
PAY | paid | | pay | END
END | | | | @completed
"""


def findings(rows, settings="", errors=True):
    found = check(source(rows, settings).table, registry)
    return "\n".join(str(finding) for finding in found if finding.is_error == errors)


def test_sound_tables_have_no_errors():
    assert findings(GOOD) == ""
    assert not any(f.is_error for f in check(formats.load(REPORT.read_bytes(), REPORT.name).table, registry))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("| work |", "| wrok |", "row 2, Action: There is no action 'wrok'. Did you mean 'work'"),
        ("work | GATE", "work | GAET", "row 2, Next: There is no state 'GAET'. Did you mean 'GATE'"),
        ("work | GATE", "work | GATE or END", "row 2, Next: .* more than one state"),
        ("task_received", "go", "row 1, Event: .*needs a task_received row"),
        ("| @completed", "| WORK", "row 6, Next: A row with no event ends the task"),
        ("reject | |", "reject | retrycount < 1 |", "row 4, Guard: .*Did you mean 'retry_count'"),
        ("reject | |", "reject | len(context) > 1 |", "There is no function 'len'"),
        ("reject | |", "reject | 1 + |", "row 4, Guard: .*not valid CEL"),
        ("GATE | reject", "GATE | approve", "row 4, Guard: This row can never fire, because row 3"),
        ("| work | GATE", "| work | GATE | with: {m: '1'}", "work has no parameter 'm'"),
        ("WORK | done", "WORK | doen", "row 2, Event: work emits done.*Did you mean 'done'"),
        ("END | | |", "WORK | good | | judge | END\nEND | | |", "already has work as its work"),
        ("done | | work", "good | | judge", "judge can emit bad, and WORK has no row for it"),
        (
            "END | | |",
            "WORK | poke | | | END\nEND | | |",
            "WORK is a state with work and never receives 'poke'",
        ),
        ("END | | |", "WORK | retry | | | END\nEND | | |", "both a state with work and a failed state"),
        ("END | | |", "LOST | poke | | | END\nEND | | |", "No path leads to LOST"),
        ("| | | END\nPAY", "| | | LOOP\nLOOP | poke | | | LOOP\nPAY", "A task in LOOP can never end"),
        ("paid | |", "paid | context.amount < 5 |", "row 5, Guard: pay runs before these guards are read"),
        (
            "reject | | | END",
            "reject | | | PAY",
            r"pay needs approval.*Path: INIT \(task_received\) → WORK \(done\) → GATE \(reject\) → PAY",
        ),
        ("reject | | | END", "reject | | pay | END", "row 4, Action: pay needs approval"),
        ("reject | | | END", "reject | | | F\nF | retry | | | PAY", r"F \(retry\) → PAY"),
        ("END | | |", "* | done | | work | END\nEND | | |", r"A \* row cannot"),
        ("done | | work", "done | | @tool", "@tool needs `with`"),
    ],
)
def test_a_mistake_in_the_rows_is_named_with_its_place(old, new, message):
    assert old in GOOD
    assert re.search(message, findings(GOOD.replace(old, new)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("states: {GATE: {approval: {subject: [other]}}}", "GATE does not show amount, which pay uses"),
        (
            "states: {GATE: {approval: {subject: [amount], editable: [x.y]}}}",
            "x.y is not in the gate's subject",
        ),
        ("states: {GATE: {approval: {title: 'Pay {amount}'}}}", "approval.title: .*context.amount"),
        ("states: {GAET: {deadline: 1d}}", "states.GAET: No row has this state. Did you mean 'GATE'"),
        ("states: {WORK: {approval: {quorum: 2}}}", "does not apply: WORK is a state with work"),
        ("states: {PAY: {approved_by: WORK}}", "There is no gate 'WORK'"),
        ("secret: [amount]\nstates: {GATE: {approval: {editable: [amount]}}}", "not kept secret"),
        ("guards: {a: b, b: a}", "This guard uses itself"),
        ("guards: {context: 'true'}", "not that of a variable"),
    ],
)
def test_a_mistake_in_the_settings_is_named_with_its_place(settings, message):
    assert re.search(message, findings(GOOD, settings))


def test_approved_by_demands_that_gate_and_no_other():
    rows = GOOD.replace("approve | | | PAY", "approve | | | SECOND\nSECOND | approve | | | PAY")
    narrow_second = "SECOND: {approval: {subject: []}}"
    assert "SECOND does not show amount" in findings(rows, f"states: {{{narrow_second}}}")
    settings = f"states: {{{narrow_second}, PAY: {{approved_by: GATE}}}}"
    assert findings(rows, settings) == ""
    assert "without the approve row of GATE" in findings(
        rows.replace("reject | | | END", "reject | | | SECOND"), settings
    )


def test_warnings():
    warnings = findings(GOOD + "PAY | timeout | | | PAY", errors=False)
    for part in ("pay has no check", "pay has no undo", "GATE has no deadline", "retries until max_steps"):
        assert part in warnings


@pytest.mark.parametrize(
    "settings",
    [
        "approval: {groups: }",
        "approval: {groups: ['']}",
        "approval: {quorum: }",
        "approval: {rules: [{when: 'true', groups: }]}",
    ],
)
def test_a_blank_where_the_default_lets_anybody_decide_is_an_error(settings):
    with pytest.raises(BadTable, match="This is blank"):
        source(GOOD, f"states: {{GATE: {{{settings}}}}}")


def test_a_change_to_what_a_gate_shows_is_foreseen():
    rows = GOOD.replace("approve | | | PAY", "approve | | | WAIT\nWAIT | go | | | PAY")
    settings = "states: {GATE: {approval: {subject: [amount]}}, WAIT: {accepts: [%s]}}"
    assert "This can change amount after GATE has approved it" in findings(
        rows, settings % "amount", errors=False
    )
    assert "can change" not in findings(rows, settings % "other", errors=False)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *(
            ("approve", new)
            for new in ("Approve", "approve.", "\uff41pprove", "aprove", "\u0430pprove", "APPRÓVE")
        ),
        ("reject", "Reject"),
        ("reject", "Request changes"),
        ("reject", "time-out"),
        ("paid", "Paid."),
    ],
)
def test_an_event_that_is_nearly_another_is_an_error(old, new):
    assert "any caller could send it" in findings(GOOD.replace(f"| {old} |", f"| {new} |"))


def test_an_outside_event_called_approved_gets_a_warning():
    rows = (
        "INIT | task_received | | | BANK\nBANK | approved | | | @completed\nBANK | disapprove | | | @failed"
    )
    assert (findings(rows), "For a gate, write 'approve'" in findings(rows, errors=False)) == ("", True)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("007", "leading zero"),
        ("2026-11-25", "worked out as a sum"),
        ("555-1234", "worked out as a sum"),
        ("98765432109876.99", "more digits"),
        ("timestamp('2026-12-25')", "always fails"),
        ("timestamp(context.at).getHours('Europe/Madird')", "not a time zone"),
        ("context.a.matches('(?=a)')", "no lookahead"),
        ("contains(context.a, 'b')", "Write contains as a.contains(b)"),
        ("context.a.lowerAscii()", "no function"),
        ("type", "no variable"),
    ],
)
def test_an_expression_that_cannot_mean_what_it_says_is_an_error(expression, message):
    assert message in findings(GOOD.replace("| work | GATE", f'| work | GATE | set: {{x: "{expression}"}}'))
