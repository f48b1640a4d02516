import pytest
from django.test import Client

from agentflow import engine
from tests.support.inline import answer, run
from tests.support.tables import publish_report

HTMX = {"HX-Request": "true"}


@pytest.fixture
def failed(cast, client):
    publish_report()
    task = run(engine.start("report", {"recipients": ["a@example.com"]}, thread_id="t"))
    answer(task, cast.approver, "reject", comment="Wrong quarter")
    client.force_login(cast.operator)
    return run(task)


def test_the_task_page_says_why_and_offers_a_retry(client, failed):
    assert 'href="/tasks/t/"' in client.get("/", follow=True).text
    page = client.get("/tasks/t/").text
    assert "Rejected by approver: Wrong quarter" in page
    assert "Retry from APPROVAL_PENDING" in page
    assert "hx-get" not in page
    assert (
        "Resumed at APPROVAL_PENDING"
        in client.post("/tasks/t/retry/", {"reason": "r", "sequence": 4}, follow=True).text
    )


def test_a_retry_from_a_stale_page_is_refused_and_keeps_the_reason(client, failed):
    response = client.post("/tasks/t/retry/", {"reason": "My reason", "sequence": 3})
    assert (response.status_code, "moved on" in response.text, "My reason" in response.text) == (
        409,
        True,
        True,
    )
    assert run(failed).status == "failed"


def test_only_an_operator_with_a_csrf_token_can_retry(client, cast, failed):
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(cast.operator)
    client.force_login(cast.auditor)
    assert "Only an operator can retry it" in client.get("/tasks/t/").text
    assert [
        c.post("/tasks/t/retry/", {"reason": "r", "sequence": 4}).status_code for c in (client, strict)
    ] == [403, 403]


def test_polling_sends_nothing_until_the_task_changes_and_notices_a_lost_session(client, failed):
    assert client.get("/tasks/t/", {"seen": failed.updated_at.isoformat()}, headers=HTMX).status_code == 204
    assert "<html" not in client.get("/tasks/t/", headers=HTMX).text
    client.logout()
    assert client.get("/tasks/t/", headers=HTMX)["HX-Refresh"] == "true"
    assert client.get("/tasks/t/").url == "/sign-in/?next=%2Ftasks%2Ft%2F"


def test_a_queued_task_says_when_no_worker_will_take_it(client, failed):
    engine.start("report", {"recipients": ["a@example.com"]}, thread_id="new")
    assert "No running worker has the action query_data" in client.get("/tasks/new/").text


def test_the_mailbox_exists_only_in_the_demo(client, failed):
    assert client.get("/mailbox/").status_code == 404


@pytest.mark.parametrize(("happened", "sends"), [("yes", 1), ("no", 2)])
def test_an_operator_settles_an_unknown_effect_from_the_task_page(client, cast, flows, happened, sends):
    publish_report()
    send = flows.stub("send_report", TimeoutError("no reply"), {})
    thread = flows.start("report", {"recipients": ["a@example.com"]}, thread_id="t")
    thread.decide("approve")
    client.force_login(cast.operator)
    url = f"/tasks/t/effects/{thread.task.effect_id}/resolve/"
    page = client.get("/tasks/t/").text
    assert ("may or may not have happened (no reply)" in page, url in page) == (True, True)
    assert client.post(url, {"reason": "I asked", "sequence": 4}).status_code == 422
    client.post(url, {"reason": "I asked", "sequence": 4, "happened": happened})
    flows.advance(5)
    assert (thread.status, len(send.calls)) == ("completed", sends)
