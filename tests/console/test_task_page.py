import re

import pytest
from django.db import connection

from agentflow import NotPerformed, action, engine
from agentflow.console import diagram
from tests.support.inline import run
from tests.support.tables import one_step, program, publish

HTMX = {"HX-Request": "true"}


def words(response):
    return " ".join(re.sub(r"<[^>]+>", "", response.text).split())


def test_the_banner_says_what_happened_why_and_what_is_safe(operator, report, cast, client):
    report("t")
    page = words(operator.get("/tasks/t/"))
    for expected in (
        "Failed in EMAIL_SENDING, and can be retried NotPerformed: down",
        "runs send_report, which has not happened yet",
        "Nobody is asked to approve again. The effect of generate_report is kept.",
        "send_report: not performed→ error, NotPerformed",
        "approver approvedThe approval is granted",
    ):
        assert expected in page
    client.force_login(cast.auditor)
    assert ("Only an operator" in (page := client.get("/tasks/t/").text), "/retry/" in page) == (True, False)


@pytest.mark.parametrize(
    ("more", "settings", "why"),
    [
        ("", "max_retries: 0", "all the retries that its table allows (0)"),
        ("WORK | error | | | @failed", "", "its table makes this failure final"),
        ("WORK | error | | | F\nF | retry | false | | @checkpoint", "", "only while this is true: false"),
        ("WORK | error | | | WORK", "max_steps: 5", "limit of 5 steps"),
    ],
)
def test_a_task_that_is_not_recoverable_says_why(operator, more, settings, why):
    @action(emits="done", effect="none")
    def fail(step):
        raise ValueError

    one_step("fail", more, settings)
    run(engine.start("flow", {}, thread_id="t"))
    page = operator.get("/tasks/t/")
    assert (why in words(page).partition("It cannot be retried")[2], "?seen=" in page.text) == (True, False)


def test_polling_sends_nothing_until_something_changes_and_notices_a_lost_session(operator, report):
    thread = report("t")
    engine.retry("t", reason="r")
    poll = re.search(r'hx-get="([^"]+seen[^"]+)"', (page := operator.get("/tasks/t/")).text)[1]
    assert (
        "No running worker has the action send_report" in page.text,
        operator.get(poll, headers=HTMX).status_code,
    ) == (True, 204)
    engine.pause("send_report", reason="Outage")
    changed = operator.get(poll, headers=HTMX).text
    assert ("has paused send_report: Outage" in changed, "<html" in changed, thread.status) == (
        True,
        False,
        "queued",
    )
    operator.logout()
    assert operator.get(poll, headers=HTMX).status_code == 401


def test_state_effects_audit_and_trace_each_have_a_page(operator, report):
    thread = report("t")
    sha256 = thread.context["report"]["sha256"]
    third = operator.get("/tasks/t/checkpoints/3/")
    assert ("Added: sales-q4.pdf" in words(third), "retry/?checkpoint=3" in third.text) == (True, True)
    assert [operator.get(f"/tasks/t/checkpoints/{n}/files/{sha256}/").status_code for n in (2, 3, 99)] == [
        404,
        200,
        404,
    ]
    assert operator.get("/tasks/t/checkpoints/0.json").json()["context"] == {"recipients": ["a@example.com"]}
    assert (
        f'/approvals/{thread.task.approval_requests.get().pk}/">approver'
        in operator.get("/tasks/t/effects/").text
    )
    assert re.search(
        "query_data.*sql.*generate_report.*send_report Failed.*Traceback.*NotPerformed: down",
        words(operator.get("/tasks/t/trace/")),
    )
    assert "Both chains are intact" in operator.get("/tasks/t/audit/").text
    with connection.cursor() as cursor:
        cursor.execute(
            "SET LOCAL session_replication_role = replica; UPDATE agentflow_auditentry SET actor = 'x' WHERE sequence = 6"
        )
    assert "A chain is broken Audit entry 6 has been altered." in words(operator.get("/tasks/t/audit/"))


def test_the_diagram_marks_the_path_taken_and_the_current_state(report):
    task = report("t").task
    drawn = diagram.draw(
        task.program, list(task.checkpoints.order_by("sequence").values_list("state", "event", "next"))
    )
    assert [arrow.label for arrow in drawn.arrows if arrow.is_taken] == [
        "task_received",
        "query_completed",
        "report_generated",
        "approve",
    ]
    assert {box.state: box.mark for box in drawn.boxes if box.mark != "visited"} == {
        "EMAIL_SENDING": "current",
        "FAILED": "",
        "COMPLETED": "",
        "@completed": "",
    }


def test_a_huge_table_is_drawn_around_its_task():
    rows = "\n".join(f"S{n} | {'go' if n else 'task_received'} | | | S{n + 1}" for n in range(1500))
    drawn = diagram.draw(
        program(f"{rows}\nS1500 | | | | @completed"), [(f"S{n}", "go", "wait") for n in range(700)]
    )
    assert ([box.state for box in drawn.boxes][-2:], len(drawn.boxes) + drawn.left_out) == (
        ["S699", "S700"],
        1501,
    )


def test_names_and_a_models_text_stay_text_on_every_page(operator):
    hostile = "<script>x</script>{{ 7|add:7 }}\u202e"

    @action(emits="done")
    def speak(step, text: str):
        with step.span(text) as span:
            span[text] = text
            raise NotPerformed(text)

    publish("INIT | task_received | | | <b>\\\\N</b>\n<b>\\\\N</b> | done | | speak | @completed")
    run(engine.start("flow", {"text": hostile}, thread_id="t"))
    engine.retry("t", reason=hostile)
    run()
    parts = ("", "checkpoints/", "effects/", "audit/", "trace/")
    for url in ("/dashboard/", "/tasks/", "/audit/", *(f"/tasks/t/{part}" for part in parts)):
        body = operator.get(url).text.partition("<body")[2]
        assert (
            "&lt;script&gt;x&lt;/script&gt;{{ 7|add:7 }}" in body,
            "<script>" in body,
            "\u202e" in body,
        ) == (True, False, False), url
    assert '<text y="-7">&lt;b&gt;\\N&lt;/b&gt;</text>' in operator.get("/tasks/t/").text


def test_the_mailbox_exists_only_in_the_demo(operator):
    assert operator.get("/mailbox/").status_code == 404
