import pytest
from django.db import connection

from agentflow import action
from agentflow.machine.errors import Invalid
from agentflow.records.files import read_file
from agentflow.records.models import Checkpoint, StoredFile
from agentflow.records.verify import verify
from tests.support.tables import publish


def tamper(sql, *params):
    with connection.cursor() as cursor:
        cursor.execute(f"BEGIN; SET LOCAL session_replication_role = replica; {sql}; COMMIT", params)


def test_untouched_records_verify(task):
    report = verify()
    assert (report.problems, report.tasks, report.checkpoints, report.files) == ([], 1, 5, 1)


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        (
            "UPDATE agentflow_checkpoint SET delta = '[]' WHERE sequence >= 2",
            "t1: checkpoint 2 has been altered.",
        ),
        ("DELETE FROM agentflow_checkpoint WHERE sequence = 1", "t1: checkpoint 1 is missing."),
        ("DELETE FROM agentflow_checkpoint WHERE sequence > 2", "t1: checkpoint 3 is missing."),
        ("UPDATE agentflow_task SET sequence = 3", "t1: checkpoint 4 lies past the end of the chain."),
        (
            "UPDATE agentflow_task SET base = replace(base, 'a@', 'b@')",
            "t1: the task's state or context differs from checkpoint 4.",
        ),
        (
            "UPDATE agentflow_auditentry SET actor = 'x' WHERE task_id IS NOT NULL AND sequence = 3",
            "t1: audit entry 3 has been altered.",
        ),
        (
            "DELETE FROM agentflow_auditentry WHERE task_id IS NOT NULL AND sequence > 4",
            "t1: audit entry 5 is missing.",
        ),
        (
            "DELETE FROM agentflow_auditentry WHERE action = 'publish'",
            "system chain: audit entry 6 is missing.",
        ),
    ],
)
def test_the_first_bad_row_is_named(task, sql, problem):
    tamper(sql)
    assert verify().problems == [problem]


def test_a_row_that_was_altered_and_hashed_again_breaks_the_next_link(task):
    forged = Checkpoint.objects.get(sequence=2)
    forged.state = "OTHER"
    tamper(
        "UPDATE agentflow_checkpoint SET state = 'OTHER', hash = decode(%s, 'hex') WHERE sequence = 2",
        forged.compute_hash(),
    )
    assert verify().problems == ["t1: checkpoint 3 does not follow from the one before it."]


def test_an_altered_file_is_reported_and_never_handed_out(task):
    tamper("UPDATE agentflow_storedfile SET content = 'x'")
    sha256 = StoredFile.objects.get().pk
    assert verify().problems == [f"file {sha256} has been altered."]
    with pytest.raises(Invalid, match="altered"):
        read_file(sha256)


@pytest.fixture
def decided(flows):
    @action(emits="paid")
    def pay(step, amount: int):
        return {"receipt": 1}

    rows = "INIT | task_received | | | GATE\nGATE | approve | | | PAY\nPAY | paid | | pay | WAIT\nWAIT | go | | | LAST\n"
    publish(
        rows + "LAST | end | | | @completed",
        "states: {GATE: {approval: {editable: [amount]}}, LAST: {accepts: [n]}}",
    )
    thread = flows.start("flow", {"amount": 1})
    thread.decide("approve", edits={"amount": 2}, comment="Fine")
    thread.send("end", {"n": 1})
    assert verify().problems == []


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("""UPDATE agentflow_effect SET arguments = '{"amount":9}'""", "in its arguments"),
        ("""UPDATE agentflow_effect SET result = '{"receipt":9}'""", "in its result"),
        ("UPDATE agentflow_effect SET status = 'not_performed'", "in its status"),
        ("DELETE FROM agentflow_effect", "of pay is missing"),
        ("UPDATE agentflow_task SET status = 'completed'", "its status"),
        (
            """UPDATE agentflow_task SET grants = replace(grants, '"digest":"', '"digest":"0')""",
            "holds from GATE",
        ),
        ("UPDATE agentflow_task SET grants = '{\"a\":1}'", "cannot be read"),
        ("""UPDATE agentflow_grant SET by = '["somebody"]'""", "from GATE is not"),
        ("""UPDATE agentflow_outsideevent SET data = '{"n":2}'""", "the event"),
        (
            "UPDATE agentflow_workflowversion SET definition = replace(definition, ':1000', ':999')",
            "version 1 of flow",
        ),
        ("""UPDATE agentflow_approvals_decision SET comment = '"No"'""", "decision 1"),
        ("""UPDATE agentflow_approvals_decision SET edits = '{"amount":3}'""", "decision 1"),
        ("DELETE FROM agentflow_approvals_decision", "decision 1 is missing"),
        ("""UPDATE agentflow_approvals_approvalrequest SET subject = '{"amount":9}'""", "the request"),
        ("UPDATE agentflow_approvals_approvalrequest SET status = 'rejected'", "the request"),
    ],
)
def test_an_edit_to_anything_that_the_chains_vouch_for_is_named(decided, sql, named):
    with connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL session_replication_role = replica; {sql}")
    assert named in " ".join(verify().problems)
