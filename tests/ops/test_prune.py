from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import DatabaseError, transaction
from django.db.models import F
from django.utils import timezone

from agentflow import action, engine
from agentflow.engine.commands import pruning
from agentflow.machine.errors import Conflict, Invalid
from agentflow.records import evidence
from agentflow.records.models import AuditEntry, Checkpoint, Effect, FileSave, OutsideSpan, StoredFile, Task
from agentflow.records.verify import verify
from approvals.models import Decision
from tests.records.test_verify import tamper
from tests.support.inline import answer, run
from tests.support.shop import Shop
from tests.support.tables import one_step, publish, publish_report

INPUT = {"recipients": ["a@example.com"], "private": "only-in-the-context"}


def prune(*options, age=100):
    ago = timedelta(days=age)
    Task.objects.update(**{name: F(name) - ago for name in ("created_at", "updated_at", "ended_at")})
    FileSave.objects.update(at=F("at") - ago)
    return call_command("prune", *options, stdout=StringIO())


def pruned():
    return set(Task.objects.exclude(pruned_at=None).values_list("thread_id", flat=True))


@pytest.fixture
def reports(flows, cast):
    publish_report()
    flows.stub("send_report", {})
    tasks = [
        run(engine.start("report", INPUT, thread_id=name, by=cast.agent))
        for name in ("one", "two", "waiting")
    ]
    for task in tasks[:2]:
        answer(task, cast.approver)
    run()
    return tasks


def test_old_finished_tasks_go_an_equally_old_waiting_one_resumes_and_all_verifies(
    reports, cast, monkeypatch
):
    monkeypatch.setattr(pruning, "BATCH", 1)
    audited = set(AuditEntry.objects.values_list("hash", flat=True))
    assert (prune("--dry-run").endswith(": 2."), pruned()) == (True, set())
    assert (prune("--days", "101", age=0).startswith("Pruned tasks: 0,"), pruned()) == (True, set())
    assert (prune(age=0).startswith("Pruned tasks: 2, files: 0"), pruned()) == (True, {"one", "two"})

    one = Task.objects.get(thread_id="one")
    assert [rows.count() for rows in (one.checkpoints, one.spans, one.effects)] == [0, 0, 0]
    assert ("only-in-the-context" in one.base, Decision.objects.count()) == (False, 2)
    assert audited < set(AuditEntry.objects.values_list("hash", flat=True))
    assert [
        entry.details["count"]
        for entry in AuditEntry.objects.filter(task=None, action="prune", result="tasks")
    ] == [1, 1]
    assert "0 checkpoints" in (said := evidence.check(evidence.export(one).encode()))
    assert "1 approvals, 1 files" in said

    answer(reports[2], cast.approver)
    assert (run(reports[2]).status, verify().problems) == ("completed", [])
    with pytest.raises(DatabaseError, match="pgtrigger"), transaction.atomic():
        Checkpoint.objects.all().delete()


def test_a_pruned_task_keeps_its_thread_id_and_its_pages_and_takes_no_command(reports, cast, client, api):
    prune()
    assert engine.start("report", INPUT, thread_id="one", by=cast.agent).pk == reports[0].pk
    for command in (engine.compensate, engine.rerun):
        with pytest.raises(Conflict, match="has been pruned"):
            command("one", reason="r")
    client.force_login(cast.operator)
    for part in ("", "checkpoints/", "checkpoints/2/", "effects/", "audit/", "trace/"):
        assert "This task was pruned" in client.get(f"/tasks/one/{part}").text
    assert "changed nothing" not in client.get("/tasks/one/effects/").text
    for part in ("rerun", "compensate", "retry", "cancel"):
        assert client.get(f"/tasks/one/{part}/").status_code < 500
    assert client.get("/tasks/one/checkpoints/1.json").status_code == 404
    assert "a@example.com" in client.get(f"/approvals/{reports[0].approval_requests.get().pk}/").text
    shown = api(cast.agent, "/tasks/one").json()
    assert (shown["status"], shown["context"], bool(shown["pruned_at"])) == ("completed", {}, True)


def test_lost_checkpoints_cannot_be_passed_off_as_pruned(database):
    publish("INIT | task_received | | | @completed")
    task = engine.start("flow", {}, thread_id="one")
    tamper("DELETE FROM agentflow_checkpoint; UPDATE agentflow_task SET pruned_at = now()")
    assert verify().problems == [
        "one: its checkpoints are gone, and its audit chain does not record that they were pruned."
    ]
    with pytest.raises(Invalid, match="checkpoint 0 is missing"):
        evidence.check(evidence.export(run(task)).encode())


def test_a_key_that_spans_threads_outlives_its_owner(flows):
    shop = Shop(a={"key": lambda n: n})
    owner = flows.start("flow", {"n": 1})
    flows.start("flow", {"n": 2}).compensate()
    prune()
    assert (len(pruned()), owner.effects, flows.start("flow", {"n": 1}).status) == (
        2,
        [("a", "done")],
        "completed",
    )
    assert shop.log.count("a") == 2


def test_whatever_somebody_may_still_have_to_act_on_stays(flows):
    shop = Shop(settings="max_retries: 1", without=["b.check"])
    shop.refuse("a")
    recoverable = flows.start("flow")
    shop.trouble["b"] = [TimeoutError()]
    in_doubt, undo_failed = flows.start("flow"), flows.start("flow")
    shop.refuse("undo c", 5)
    undo_failed.compensate()
    flows.advance("1h")
    Effect.objects.filter(task=flows.start("flow").task).update(flag="A late result contradicts this.")
    prune("--days", "0")
    assert [thread.status for thread in (recoverable, in_doubt, undo_failed)] == [
        "failed",
        "in_doubt",
        "compensation_failed",
    ]
    assert pruned() == set()


def test_a_task_is_not_run_again_blindly_once_its_rerun_is_pruned(flows):
    Shop()
    first = flows.start("flow")
    first.compensate()
    again = engine.rerun(first.thread_id, reason="r")
    flows.run()
    Task.objects.filter(pk=first.task.pk).update(updated_at=timezone.now() + timedelta(days=100))
    prune()
    with pytest.raises(Conflict, match=f"{again.thread_id} has been pruned"):
        engine.rerun(first.thread_id, reason="r")


def test_children_go_with_their_parent_and_not_before(flows):
    Shop()
    publish(
        "INIT | task_received | | | FAN\nFAN | children_completed | | | W\nW | go | | | @completed",
        "states: {FAN: {children: {workflow: flow}}}",
        name="parent",
    )
    parent = flows.start("parent")
    prune()
    assert (parent.task.children.get().status, pruned()) == ("completed", set())
    parent.send("go")
    assert prune("--dry-run").endswith(": 2.")
    prune()
    assert (len(pruned()), verify().problems) == (2, [])


def test_a_file_goes_only_when_nothing_refers_to_it_or_has_just_saved_it(flows):
    @action(emits="done", effect="none")
    def write(step, text: str):
        file = step.save_file("note.txt", text)
        if text == "stored":
            step.store.put("files", "kept", file)
        return {"file": file}

    one_step("write")
    for text in ("dropped", "stored", "saved again"):
        flows.start("flow", {"text": text})
    FileSave.objects.update(at=F("at") - timedelta(days=100))
    flows.start("flow", {"text": "saved again"})
    prune("--days", "0", age=0)
    assert (len(pruned()), {bytes(file.content) for file in StoredFile.objects.all()}) == (
        4,
        {b"stored", b"saved again"},
    )


def test_old_outside_spans_go_unless_a_task_still_shows_them(reports, cast):
    then = timezone.now() - timedelta(days=100)
    for thread in ("one", "waiting", "nobodys"):
        for ref, named in ((thread, thread), (f"{thread} span", "")):
            OutsideSpan.objects.create(
                sender=cast.agent,
                ref=ref,
                trace_ref=thread,
                thread=named,
                started_at=then,
                ended_at=then,
                failed=False,
                attributes={},
            )
    prune()
    assert sorted(OutsideSpan.objects.values_list("ref", flat=True)) == ["waiting", "waiting span"]
