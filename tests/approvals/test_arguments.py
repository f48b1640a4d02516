"""The request page shows each action with the arguments that it will get."""

import html
import re

import pytest
from typing_extensions import TypedDict

from agentflow import action
from tests.support.tables import publish


class Ticket(TypedDict):
    ticket: str


@pytest.fixture
def page(flows, cast, client):
    @action(emits="paid")
    def pay(step, cents: int, payee: str, ticket: str, currency: str = "USD", api_key: str = ""): ...

    @action(emits="opened", effect="none")
    def file_ticket(step) -> Ticket:
        return {"ticket": "T-1"}

    client.force_login(cast.approver)
    return lambda thread: client.get(f"/approvals/{thread.approval.pk}/").text


def arguments(text):
    listed = text.partition('class="fields arguments"')[2].partition("</dl>")[0]
    pairs = re.findall(r"<dt>(.*?)</dt><dd>(.*?)</dd>", listed)
    return {name: html.unescape(re.sub("<.*?>", "", value)) for name, value in pairs}


ROWS = """
INIT | task_received | | | GATE
GATE | approve | | | OPEN
OPEN | opened | | file_ticket | PAY
PAY | paid | | pay | @completed | with: {cents: context.euros * 100}
"""
GIVEN = {"euros": 12, "payee": "Hidden Ltd", "api_key": "hunter2-hunter2"}


def test_values_defaults_and_later_values_are_shown_and_hidden_ones_only_named(flows, page):
    publish(ROWS, "states: {GATE: {approval: {subject: [euros, api_key]}}}")
    text = page(flows.start("flow", GIVEN))
    assert arguments(text) == {
        "Cents": "1200",
        "Payee": " It uses “payee”, which this request does not show.",
        "Ticket": " The step “file ticket” supplies it later.",
        "Currency": "USD (the default)",
        "Api key": "[secret]",
    }
    assert ("Hidden Ltd" in text, "hunter2" in text, "not bound" in text) == (False, False, False)


def test_a_step_that_opts_out_says_so(flows, page):
    publish(ROWS, "states: {PAY: {approved_by: []}}")
    assert "This step is not bound by your approval" in page(flows.start("flow", GIVEN))


def test_the_first_approver_sees_what_follows_the_second_and_then_the_seconds_edit(flows, page, cast, client):
    rows = ROWS.replace("| | | OPEN", "| | | FINANCE\nFINANCE | approve | | | OPEN")
    publish(rows, "states: {FINANCE: {approval: {editable: [euros]}}}")
    thread = flows.start("flow", GIVEN)
    assert arguments(page(thread).partition("Once somebody else has approved too")[2])["Cents"] == "1200"
    thread.decide("approve", by=cast.approver)
    client.force_login(cast.finance)
    form = {"decision": "approve", "digest": thread.approval.digest, "edit:euros": "900"}
    assert "goes back to them" in client.post(f"/approvals/{thread.approval.pk}/", form, follow=True).text
    client.force_login(cast.approver)
    changes = page(thread).partition("Changed since the previous request")[2].partition("</section>")[0]
    assert (re.findall(r">(\d+)<", changes), arguments(page(thread))["Cents"]) == (["12", "900"], "90000")


def test_the_effects_of_children_are_shown_with_their_defaults(flows, page):
    publish(
        "INIT | task_received | | | PAY\nPAY | paid | | pay | @completed", "child_only: true", name="payment"
    )
    rows = (
        "INIT | task_received | | | GATE\nGATE | approve | | | KID\nKID | children_completed | | | @completed"
    )
    given = "{cents: context.euros * 100, payee: context.payee, ticket: context.payee}"
    publish(rows, f"states: {{KID: {{children: {{workflow: payment, with: {given}}}}}}}")
    text = page(flows.start("flow", {"euros": 12, "payee": "Ann", "currency": "JPY"}))
    shown = arguments(text.partition("<strong>Pay</strong>")[2])
    assert (shown["Cents"], shown["Currency"]) == ("1200", "USD (the default)")


def test_a_value_that_the_table_overwrites_is_not_promised(flows, page):
    publish(ROWS.replace("| OPEN\n", "| OPEN | set: {payee: \"'Other'\"}\n"))
    assert "the task will stop" in arguments(page(flows.start("flow", GIVEN)))["Payee"]
