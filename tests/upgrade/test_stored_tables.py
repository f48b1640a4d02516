"""Versions and checkpoints as 0.1.0 stored them, of tables that would do wrong under its rules."""

from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

import pytest
from django.apps import apps

from agentflow import action, engine
from agentflow.accounts.people import add_user
from agentflow.accounts.roles import Role
from agentflow.machine.errors import Conflict, Forbidden
from agentflow.machine.runtime.snapshot import Snapshot
from agentflow.ops import doctor
from agentflow.records.models import Draft, Workflow
from agentflow.records.verify import verify
from tests.support.tables import program

fill = import_module("agentflow.records.migrations.0003_fill_safe_defaults").fill


@pytest.fixture
def paid(flows):
    amounts = []

    @action(emits="paid")
    def pay(step, amount: int):
        amounts.append(amount)

    yield amounts
    assert verify().problems == []


def store(rows, settings="", name="flow"):
    """Past today's checks, and without what 0.1.0 did not write."""
    definition = program(rows, settings).to_json()
    table = definition["table"]
    table["name"] = name
    del table["child_only"]
    for state in table["states"].values():
        del state["ignores"]
        state["approved_by"] = "".join(state["approved_by"] or ())
    for described in definition["actions"].values():
        described.pop("only_from_with", None)
    workflow = Workflow.objects.create(name=name)
    workflow.current = workflow.versions.create(number=1, definition=definition)
    workflow.save()
    fill(apps, None)


@contextmanager
def without_provenance():
    to_json = Snapshot.to_json
    with patch.object(
        Snapshot, "to_json", lambda self: {k: v for k, v in to_json(self).items() if k != "provenance"}
    ):
        yield


def diagnosis():
    return " ".join(doctor.tables())


ROWS = """
INIT | task_received | | | GATE
GATE | approve | | | ONE
ONE | first | | | TWO
TWO | second | | | PAY
PAY | paid | | pay | @completed
"""


def test_a_task_that_had_passed_its_gate_is_bound_by_it(flows, paid):
    store(
        ROWS, "states: {GATE: {approval: {subject: [amount], editable: [amount]}}, ONE: {accepts: [amount]}}"
    )
    assert "This can change amount after GATE has approved it" in diagnosis()
    with without_provenance():
        unchanged, changed = (flows.start("flow", {"amount": 100}) for _ in range(2))
        for thread, data in ((unchanged, {}), (changed, {"amount": 99_999})):
            thread.decide("approve", edits={"amount": 80})
            thread.send("first", data)
    for thread in (unchanged, changed):
        thread.send("second")
    assert (paid, changed.task.cause) == ([80], "approval_required")
    changed.retry(checkpoint=2)
    changed.send("first")
    assert paid == [80, 80]


def test_a_guard_on_a_secret_stops_its_task(flows, paid):
    store(
        "INIT | task_received | !context.to.startsWith('RU') | | PAY\nPAY | paid | | pay | @completed",
        "secret: [to]",
    )
    thread = flows.start("flow", {"to": "RU02", "amount": 5})
    assert ("uses a secret" in diagnosis(), thread.task.cause, paid) == (True, "guard_error", [])


def test_a_row_that_took_its_body_from_the_context_stops_its_task(flows, endpoint, settings):
    settings.AGENTFLOW_HTTP_HOSTS = [endpoint.host]
    store("INIT | task_received | | http_request | @completed")
    with_body, without = (
        flows.start("flow", {"url": endpoint.url} | more) for more in ({"body": {"a": 1}}, {})
    )
    assert (with_body.task.cause, without.status, len(endpoint.received)) == (
        "outdated_table",
        "completed",
        1,
    )
    assert "http_request no longer takes body" in diagnosis()


def test_a_child_that_only_its_parents_gate_guards_cannot_be_started_directly(flows, paid):
    store("INIT | task_received | | | PAY\nPAY | paid | | pay | @completed", name="child")
    rows = "INIT | task_received | | | G\nG | approve | | | K\nK | children_completed | | | @completed"
    store(rows, "states: {K: {children: {workflow: child, with: {amount: context.amount}}}}")
    with pytest.raises(Forbidden, match="Only the gate G of flow guards"):
        engine.start("child", {"amount": 900})
    flows.start("flow", {"amount": 5}).decide("approve")
    assert (paid, "child version 1" in diagnosis()) == ([5], True)


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("REVIEW | Approve | | | @completed", "'Approve'"),
        ("REVIEW | go | | | @completed | set: {a: '007'}", "007"),
    ],
)
def test_a_version_that_is_misread_starts_no_task_and_is_named(database, client, row, said):
    store(f"INIT | task_received | | | REVIEW\n{row}")
    with pytest.raises(Conflict, match=said):
        engine.start("flow", {})
    assert "starts no new task" in diagnosis()
    client.force_login(add_user("admin", "", [Role.ADMIN], []))
    assert "Starts no tasks" in client.get("/admin/agentflow/workflow/").text
    assert "starts no new task" in client.get(f"/admin/agentflow/workflow/{Workflow.objects.get().pk}/").text


def test_a_cell_of_a_stored_draft_keeps_its_meaning(database):
    document = {"transitions": [{"state": "A", "set": "{n: '1', a: \"'x'\"}", "with": "{broken"}]}
    Draft.objects.create(workflow=Workflow.objects.create(name="flow"), document=document, based_on=0)
    import_module("agentflow.records.migrations.0004_cells_of_drafts").read_cells(apps, None)
    assert Draft.objects.get().document["transitions"] == [
        {"state": "A", "set": {"n": "1", "a": "'x'"}, "with": "{broken"}
    ]
