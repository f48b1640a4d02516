import re
import sys

import pytest

from agentflow.accounts.models import Token
from agentflow.accounts.people import find_user
from agentflow.accounts.roles import groups_of
from agentflow.records.models import Task, Workflow
from tests.records.test_verify import tamper
from tests.support.processes import agentflow, free_port
from tests.support.tables import REPORT


def refusal(result):
    assert (result.returncode != 0, result.stdout, "Traceback" in result.stderr) == (True, "", False)
    return result.stderr


def test_adduser_prints_a_link_that_works_once_and_token_prints_a_token_alone(database, client):
    roles = ["--role", "operator", "--role", "approver", "--group", "finance"]
    link = agentflow("adduser", "ann", "--email", "ann@example.com", *roles).stdout.strip()
    form = client.get(link, follow=True).request["PATH_INFO"]
    home = client.post(form, dict.fromkeys(["new_password1", "new_password2"], "plum-orbit-41"), follow=True)
    assert home.request["PATH_INFO"] == "/dashboard/"
    assert "no longer works" in client.get(link, follow=True).text
    assert groups_of(find_user("ann")) == {
        "agentflow:operator",
        "agentflow:approver",
        "finance",
    }
    assert "already exists" in refusal(agentflow("adduser", "ann", "--email", "ann@example.com", *roles))

    [token] = agentflow("token", "ann").stdout.splitlines()
    assert client.get("/api/v1/tasks", headers={"Authorization": f"Bearer {token}"}).status_code == 200
    assert token not in str(Token.objects.values().get())
    assert "Did you mean 'ann'" in refusal(agentflow("token", "anne"))


def test_publish_start_and_verify(database):
    assert (
        agentflow("tables", "publish", REPORT, "--name", "weekly").stdout == "Published weekly version 1.\n"
    )
    assert "line 1 column 2" in refusal(agentflow("start", "weekly", "--input", "{'a': 1}"))
    assert "no workflow 'report'" in refusal(agentflow("start", "report", "--input", "{}"))
    started = agentflow("start", "weekly", "--input", '{"recipients": ["a@example.com"]}')
    assert started.stdout.strip() == Task.objects.get().thread_id
    assert (
        "intact: 1 tasks, 2 checkpoints" in agentflow("verify", command=[sys.executable, "manage.py"]).stdout
    )
    tamper("UPDATE agentflow_checkpoint SET state = 'X' WHERE sequence = 1")
    assert "checkpoint 1 has been altered" in refusal(agentflow("verify"))


def test_a_malformed_table_names_file_line_and_column_and_stores_nothing(database, tmp_path):
    bad = tmp_path / "bad.yaml"
    bad.write_text(REPORT.read_text().replace("action: send_report", "action: send_reprot"))
    for verb in ("check", "publish"):
        assert re.search(
            r"bad.yaml: error: line \d+, row 7, Action: .*'send_report'",
            refusal(agentflow("tables", verb, bad)),
        )
    assert not Workflow.objects.exists()


def test_tables_check_needs_no_database_and_finds_actions_in_the_current_folder(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from agentflow import action\n@action(effect='none')\ndef greet(step): ..."
    )
    (tmp_path / "t.csv").write_text("State,Event,Action,Next\nINIT,task_received,greet,@completed\n")
    command = [sys.executable, "-P", "-m", "agentflow"]
    checked = agentflow(
        "tables", "check", "t.csv", command=command, cwd=tmp_path, actions="mine", home=tmp_path / "h"
    )
    assert (checked.returncode, checked.stderr, (tmp_path / "h").exists()) == (0, "", False)


@pytest.mark.parametrize(
    ("arguments", "variables", "message"),
    [
        (["verify"], {}, "is not running, so start `agentflow up` first"),
        (
            ["verify"],
            {"database_url": f"postgresql://127.0.0.1:{free_port()}/x"},
            "The database is not answering",
        ),
        (["verify"], {"database_url": "mysql://127.0.0.1/x"}, "AGENTFLOW_DATABASE_URL must be a URL like"),
        (["verify"], {"lease_seconds": "soon"}, "AGENTFLOW_LEASE_SECONDS must be a number"),
        (["up"], {"actions": "no.such"}, "no.such, in AGENTFLOW_ACTIONS, failed to import"),
        (["tables", "check", "absent.yaml"], {}, "absent.yaml cannot be read"),
    ],
    ids=range(6),
)
def test_a_failure_is_one_line(tmp_path, arguments, variables, message):
    [line] = refusal(agentflow(*arguments, home=tmp_path, **variables)).splitlines()
    assert message in line


def test_a_weaker_table_is_published_only_with_the_flag(database, tmp_path):
    rows = "transitions: [{state: INIT, event: task_received, next: G}, {state: G, event: approve, next: '@completed'}]"
    (file := tmp_path / "flow.yaml").write_text(
        rows + "\nstates: {G: {approval: {groups: [finance], quorum: 2}}}"
    )
    agentflow("tables", "publish", file)
    file.write_text(rows)
    said = refusal(agentflow("tables", "publish", file))
    assert ("What needed 2 of finance" in said, "--allow-weaker" in said) == (True, True)
    assert agentflow("tables", "publish", file, "--allow-weaker").stdout == "Published flow version 2.\n"


def test_a_command_that_reaches_the_demo_says_so(tmp_path):
    for folder in ("postgres", "mailbox"):
        (tmp_path / "demo" / folder).mkdir(parents=True)
    assert "This reaches the demo's database" in refusal(agentflow("token", "agent", home=tmp_path))
    assert "This reaches" not in refusal(agentflow("token", "agent", home=tmp_path / "demo"))
