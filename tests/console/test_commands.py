import re

import pytest

from agentflow import engine
from agentflow.machine.errors import Conflict
from agentflow.records.models import Task
from tests.console.test_task_page import HTMX, words
from tests.support.shop import Shop
from tests.support.tables import publish, publish_report


def test_a_stale_page_is_refused_shows_what_changed_and_keeps_the_reason(operator, report, cast):
    thread = report("t")
    seen = thread.task.sequence
    thread.retry(by=cast.operator)
    for verb in ("retry", "cancel", "compensate"):
        refused = operator.post(f"/tasks/t/{verb}/", {"reason": "My reason", "sequence": seen})
        assert (refused.status_code, 'value="My reason"' in refused.text) == (409, True)
        assert re.search(
            "What has changed since you opened the page operator retried test ?send_report, attempt 2: not performed",
            words(refused),
        )
    assert thread.task.sequence == seen + 2


@pytest.mark.parametrize(
    "form",
    [
        {"sequence": 5},
        {"reason": " ", "sequence": 5},
        {"reason": "r"},
        {"reason": "r", "sequence": 5, "context": "[1]"},
    ],
)
def test_a_command_needs_a_reason_a_sequence_and_sound_options(operator, report, form):
    thread = report("t")
    assert (operator.post("/tasks/t/retry/", form).status_code, thread.task.sequence) == (422, 5)


def test_a_retry_runs_only_with_the_choices_that_were_previewed(operator, report):
    thread = report("t")
    draft = thread.task.effects.get(action="generate_report")
    form = {
        "reason": "r",
        "sequence": 5,
        "checkpoint": 1,
        f"effect:{draft.pk}": "redo",
        "context": '{\r\n"quarter": 2}',
    }
    assert (
        "retry from checkpoint 2"
        in operator.post("/tasks/t/retry/", form | {"checkpoint": 4, "context": ""}, headers=HTMX).text
    )
    assert (operator.post("/tasks/t/retry/", form).status_code, thread.task.sequence) == (409, 5)
    preview = operator.post("/tasks/t/retry/", form | {"context": '{\n"quarter": 2}'}, headers=HTMX)
    assert re.search(
        "runs query_data.*second time runs generate_report again.*asks people again", words(preview)
    )
    operator.post(
        "/tasks/t/retry/", form | {"previewed": re.search(r'name="previewed" value="(\w+)"', preview.text)[1]}
    )
    thread.flows.run()
    assert thread.approval.subject["report"]["name"] == "sales-q2.pdf"


def test_compensation_is_previewed_in_order_with_what_cannot_be_undone(operator, report):
    report("t", {})
    assert "Cannot be undone send_report has no undo, and stays. Report" in words(
        operator.get("/tasks/t/compensate/")
    )
    cancel = operator.get("/tasks/t/cancel/").text
    assert ("and this one is completed" in cancel, " disabled" in cancel) == (True, True)


@pytest.mark.parametrize(("happened", "status"), [("yes", "completed"), ("no", "queued")])
def test_resolving_previews_both_answers_and_records_one(operator, report, happened, status):
    thread = report("t", TimeoutError("no reply"), {})
    url = f"/tasks/t/effects/{thread.task.effect_id}/resolve/"
    assert url in operator.get("/tasks/t/").text
    assert (
        "If it happened: the task is Completed in COMPLETED. If it did not: the task is Queued in EMAIL_SENDING and runs send_report again."
        in words(operator.get(url))
    )
    assert (operator.post(url, {"reason": "I asked", "sequence": 4}).status_code, thread.status) == (
        422,
        "in_doubt",
    )
    operator.post(url, {"reason": "I asked", "sequence": 4, "happened": happened})
    assert thread.status == status


def test_previewing_an_event_sends_nothing(operator):
    publish("INIT | task_received | | | A\nA | one | | | B\nB | two | | | @completed")
    task = engine.start("flow", {}, thread_id="t")
    assert "moves to B Waiting" in words(operator.get("/tasks/t/event/?event=one"))
    assert "It is held" in words(operator.post("/tasks/t/event/", {"event": "two", "preview": ""}))
    assert (Task.objects.get().audit_sequence, task.outside_events.count()) == (task.audit_sequence, 0)


def test_the_start_form_has_the_workflows_fields_and_starts_one_task_however_often_it_is_sent(operator):
    publish_report()
    url = "/start/?workflow=report"
    assert re.findall(r'name="input:(\w+)"', operator.get(url).text) == ["quarter", "note", "recipients"]
    form = {
        "input:quarter": "9",
        "input:recipients": "a@example.com\r\nb@example.com",
        "thread_id": "t",
        "more": '{"note": "Hi"}',
    }
    refused = operator.post(url, form)
    assert (refused.status_code, "input.quarter" in refused.text, "b@example.com" in refused.text) == (
        422,
        True,
        True,
    )
    assert [operator.post(url, form | {"input:quarter": "2"}).url for _ in range(2)] == ["/tasks/t/"] * 2
    assert operator.get("/tasks/t/checkpoints/0.json").json()["context"] == {
        "quarter": 2,
        "recipients": ["a@example.com", "b@example.com"],
        "note": "Hi",
    }


def hidden(page):
    return dict(re.findall(r'type="hidden" name="(sequence|basis|previewed)" value="(\w*)"', page.text)) | {
        "reason": "r"
    }


def test_an_answer_about_one_attempt_at_an_undo_does_not_settle_the_next(operator, flows):
    shop = Shop(settings="backoff: 0")
    shop.trouble["undo c"] = [TimeoutError()] * 2
    thread = flows.start("flow", thread_id="t")
    thread.compensate()
    url = f"/tasks/t/effects/{thread.task.effect_id}/resolve/"
    form = hidden(page := operator.get(url)) | {"happened": "no"}
    assert ("the undo is sent again" in page.text, "Not recoverable" in operator.get("/tasks/t/").text) == (
        True,
        False,
    )
    operator.post(url, form)
    flows.run()
    assert (operator.post(url, form).status_code, thread.status, shop.log.count("undo c")) == (
        409,
        "in_doubt",
        2,
    )
    with pytest.raises(Conflict, match="attempt 2 is the unknown one"):
        thread.resolve(happened=False, attempt=1)


def test_a_second_tab_cannot_run_a_task_again_unawares(operator, report):
    report("t", {})
    form = hidden(operator.get("/tasks/t/rerun/")) | {"repeat_effects": "on"}
    first, second = (operator.post("/tasks/t/rerun/", form) for _ in range(2))
    assert (
        first.status_code,
        second.status_code,
        "run again already" in second.text,
        Task.objects.count(),
    ) == (302, 409, True, 2)


def test_a_resolution_is_previewed_with_its_result(operator, flows):
    rows = "INIT | task_received | | | A\nA | done | has(context.big) | a | B\nA | done | | | @completed\nB | done | | b | @completed"
    Shop(rows, without=["a.check"]).trouble["a"] = [TimeoutError()]
    url = f"/tasks/t/effects/{flows.start('flow', thread_id='t').task.effect_id}/resolve/"
    refused = operator.post(url, hidden(operator.get(url)) | {"happened": "yes", "result": '{"big": true}'})
    assert (refused.status_code, "If it happened: the task is Queued in B and runs b" in words(refused)) == (
        409,
        True,
    )


def test_a_redo_holds_for_one_retry(flows):
    shop = Shop()
    shop.refuse("b")
    thread = flows.start("flow")
    shop.refuse("a")
    thread.retry(checkpoint=1, effects={thread.task.effects.get(action="a").pk: "redo"})
    thread.retry()
    assert (thread.status, shop.log) == ("completed", ["a", "b", "c"])
