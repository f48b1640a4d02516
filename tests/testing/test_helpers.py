"""agentflow.testing, as the author of an agent uses it."""

import re
import subprocess
import sys
from decimal import Decimal

import pytest

from agentflow import NotPerformed, action
from agentflow.machine.errors import Conflict, NotFound
from agentflow.ops.demo.mailbox import Mailbox, serving
from agentflow.testing import FakeStep
from tests.support.processes import ROOT, environment
from tests.support.tables import REPORT, one_step

RECIPIENTS = {"recipients": ["finance@example.com"]}


def test_one_action_is_called_with_no_database():
    @action(effect="none")
    def shout(step, text: str):
        with step.span("work") as span:
            span["letters"] = len(text)
        step.spend(0.1)
        return {"file": step.save_file("a.txt", text.upper())}

    step = FakeStep()
    assert shout(step, "hi")["file"].read() == b"HI"
    assert (step.spent, step.spans) == (Decimal("0.1"), [("work", {"letters": 2})])


def test_a_stub_answers_in_turn_and_the_clock_waits_out_the_backoff(flows):
    flows.publish(REPORT)
    refusal = NotPerformed("stalled")
    refusal.__cause__ = TimeoutError()
    send = flows.stub("send_report", refusal, refusal, {"email_id": "x"})
    thread = flows.start("report", RECIPIENTS)
    thread.decide("approve")
    assert (thread.status, len(send.calls)) == ("queued", 1)
    flows.advance("1m")
    assert (thread.status, thread.context["email_id"], len(send.calls)) == ("completed", "x", 3)


def test_a_deadline_fires_when_its_time_has_been_advanced_and_not_before(flows):
    flows.publish(REPORT)
    thread = flows.start("report", RECIPIENTS)
    flows.advance("71h")
    assert thread.approval.status == "open"
    flows.advance("1h")
    with pytest.raises(Conflict, match="failed in APPROVAL_PENDING"):
        thread.decide("approve")


@pytest.mark.parametrize(("point", "calls"), [("before_call", 0), ("after_call", 1)])
def test_a_crash_leaves_a_blind_effect_in_doubt_until_it_is_resolved(flows, point, calls):
    action(emits="done")(lambda step: None)
    one_step("<lambda>")
    stub = flows.stub("<lambda>")
    flows.crash_at(point)
    thread = flows.start("flow")
    flows.advance(20)
    assert (thread.status, thread.effects, len(stub.calls)) == ("in_doubt", [("<lambda>", "unknown")], calls)
    thread.resolve(happened=bool(calls))
    assert (thread.status, len(stub.calls)) == ("completed", 1)


def test_a_misspelt_stub_is_refused(flows):
    with pytest.raises(NotFound, match="Did you mean 'send_report'"):
        flows.stub("send_reprot")


def test_the_manuals_project_passes_its_own_tests_with_no_settings_and_no_broker(tmp_path):
    pages = "".join((ROOT / "docs" / name).read_text() for name in ("quickstart.md", "testing.md"))
    for name, code in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", pages, re.S):
        (tmp_path / name).write_text(code)
    run = subprocess.run(
        [sys.executable, "-m", "pytest"],
        cwd=tmp_path,
        env=environment(),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "4 passed" in run.stdout, run.stdout + run.stderr


OUTSIDE = """
import socket
import pytest
from agentflow import action


@action(emits="done", effect="none")
def look_up(step):
    socket.create_connection(("provider.invalid", 443))


def run(flows, tmp_path, action):
    (file := tmp_path / "flow.yaml").write_text(f"- {{state: INIT, event: task_received, action: {action}, next: '@completed'}}")
    flows.publish(file)
    return flows.start("flow", {"to": ["a@example.com"], "subject": "s", "body": "b", "prompt": "p", "schema": {}})


@pytest.mark.parametrize(("action", "why"), [("send_email", "not set"), ("ask_model", "No model"), ("look_up", "A test tried")])
def test_unasked(flows, tmp_path, action, why):
    assert why in run(flows, tmp_path, action).task.reason


@pytest.mark.reaches_outside
def test_asked(flows, tmp_path):
    assert run(flows, tmp_path, "send_email").status == "completed"
"""


def test_a_users_tests_reach_nothing_outside_unless_they_ask(tmp_path, endpoint):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["agentflow.testing.plugin"]')
    (tmp_path / "test_outside.py").write_text(OUTSIDE)
    with serving(mailbox := Mailbox(tmp_path / "mail")) as port:
        shell = environment(email_url=f"smtp://127.0.0.1:{port}", llm_url=endpoint.url, llm_model="m")
        run = subprocess.run(
            [sys.executable, "-m", "pytest"],
            cwd=tmp_path,
            env=shell,
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert "4 passed" in run.stdout, run.stdout + run.stderr
    assert (len(mailbox.messages()), endpoint.received) == (1, [])
