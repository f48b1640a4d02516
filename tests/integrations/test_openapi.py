import re
import subprocess
import sys
from pathlib import Path

from agentflow import engine
from agentflow.accounts.people import add_user
from agentflow.accounts.roles import Role
from agentflow.accounts.tokens import issue_token
from approvals.requests import open_request
from tests.support.inline import run
from tests.support.tables import publish_report


def test_schemathesis_finds_no_server_error_and_no_undeclared_answer(server, cast, tmp_path):
    publish_report()
    task = run(engine.start("report", {"recipients": ["a@example.com"]}, by=cast.agent))
    known = {
        "thread_id": task.thread_id,
        "approval_id": open_request(task).pk,
        "effect_id": task.effects.get().pk,
    }
    (tmp_path / "schemathesis.toml").write_text(
        "\n".join(
            [
                "[parameters]",
                *(f'"path.{name}" = "{value}"' for name, value in known.items()),
                '"query.wait" = 0',
            ]
        )
    )
    token = issue_token(add_user("all", "all@example.com", list(Role)))
    options = "--checks not_a_server_error,response_schema_conformance,status_code_conformance --seed 1 --max-examples 12 --phases fuzzing --generation-database none --no-color --suppress-health-check all"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server}/api/v1/openapi.json",
        "-H",
        f"Authorization: Bearer {token}",
    ]
    found = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True)
    assert found.returncode == 0, found.stdout
    assert int(re.search(r"(\d+) generated", found.stdout)[1]) > 200
