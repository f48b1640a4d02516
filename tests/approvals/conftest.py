import re

import pytest

from agentflow import action, engine
from approvals import timers
from tests.support.inline import deliver
from tests.support.tables import publish

ROWS = """
INIT | task_received | | | GATE
GATE | approve | | pay | @completed
GATE | reject | | | @failed | set: {why: event.comment}
"""


@pytest.fixture
def ask(cast):
    """Starts a task that waits at a gate with the given policy."""

    @action(needs_approval=True)
    def pay(step, amount: int):
        """Pay the supplier."""
        return {"paid": amount}

    def start(policy="{}", by=None, deadline="1h", **context):
        publish(ROWS, f"states: {{GATE: {{deadline: {deadline}, approval: {policy}}}}}")
        return engine.start("flow", {"amount": 5, "to": {"name": "a", "bank": "b"}} | context, by=by)

    return start


@pytest.fixture
def post(mailoutbox):
    """Does a worker's rounds, and returns the mail that they sent, by user name."""

    def post_all():
        mailoutbox.clear()
        timers.fire()
        deliver()
        for mail in mailoutbox:
            mail.path = "".join(re.findall(r"http://127.0.0.1:8000(\S+)", mail.body)[-1:])
            mail.code = "".join(re.findall(r"(?m)^\d{6}$", mail.body))
        by_name = {mail.to[0].partition("@")[0]: mail for mail in mailoutbox}
        assert len(by_name) == len(mailoutbox), "Somebody got two mails at once."
        return by_name

    return post_all


@pytest.fixture
def confirm(post):
    """confirm(browser, path) goes through the mailed code, and returns the link's path."""

    def through_the_code(browser, path):
        browser.post(path)
        (mail,) = post().values()
        assert browser.post(path, {"code": mail.code}).status_code == 302
        return path

    return through_the_code
