import pytest
from django.db import connection

from agentflow.machine.errors import Invalid
from agentflow.records.files import read_file
from agentflow.records.models import Checkpoint, StoredFile
from agentflow.records.verify import verify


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
