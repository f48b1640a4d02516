import asyncio
import shutil
import sys

import pytest
from agents import RunConfig

from agentflow.integrations import AlreadyClaimed
from agentflow.integrations.openai_agents import run
from agentflow.machine.errors import Refused
from tests.integrations.conftest import meanwhile
from tests.integrations.scripted import openai_agent
from tests.support.manual import blocks
from tests.support.processes import ROOT


def test_parallel_calls_get_their_own_answers_and_a_stored_run_resumes_only_once(inbox, refunds, tmp_path):
    def start(file):
        options = {
            "thread_id": "t",
            "state_file": tmp_path / file,
            "run_config": RunConfig(tracing_disabled=True),
        }
        return meanwhile(lambda: asyncio.run(run(openai_agent(tmp_path, [10, 10, 30]), "Go", **options)))

    running = start("run.json")
    first, second, third = inbox(3)
    shutil.copy(tmp_path / "run.json", tmp_path / "copy.json")
    third.say("approve")
    second.say("reject", comment="That is the same one")
    with pytest.raises(Refused):
        first.say("approve", edits={"args": {"order": 1042, "euros": 1}})
    first.say("approve")
    assert sorted(running.result(30).final_output.split(" / ")) == [
        "That is the same one",
        "refunded 10",
        "refunded 30",
    ]
    assert not (tmp_path / "run.json").exists()
    assert (type(start("copy.json").exception(30)), refunds()) == (AlreadyClaimed, [10, 30])


def test_the_manuals_code_survives_a_restart_and_its_spans_show_on_the_request(
    inbox, refunds, spawn, tmp_path, client, cast, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    setup = "from tests.integrations.scripted import *\nagent = openai_agent('.', [80])"
    code = "\n".join([setup, *blocks("integrations", "Traces"), *blocks("integrations", "OpenAI Agents SDK")])
    first = spawn(command=[sys.executable, "-c", code], cwd=tmp_path)
    (request,) = inbox(1)
    first.destroy(politely=False)
    request.say("approve")
    second = spawn(command=[sys.executable, "-c", code], cwd=tmp_path)
    assert (second.process.wait(60), second.output.strip(), refunds()) == (0, "refunded 80", [80])
    client.force_login(cast.operator)
    assert "function refund" in client.get(f"/tasks/{request.task.thread_id}/trace/").text
