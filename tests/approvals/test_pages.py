import hashlib

import pytest

from agentflow import engine
from approvals.requests import open_request
from tests.support.inline import run
from tests.support.tables import publish, publish_report


@pytest.fixture
def request_url(cast, client):
    publish_report()
    client.force_login(cast.approver)
    request = open_request(run(engine.start("report", {"recipients": ["a@example.com"]})))
    return request, f"/approvals/{request.pk}/"


def test_the_inbox_leads_to_a_page_that_shows_the_pdf(client, request_url):
    request, url = request_url
    assert url in client.get("/", follow=True).text
    sha256 = request.subject["report"]["sha256"]
    assert f'src="{url}files/{sha256}/1.png"' in client.get(url).text
    assert client.get(f"{url}files/{sha256}/1.png").content.startswith(b"\x89PNG")
    assert client.get(f"{url}files/{sha256}/2.png").status_code == 404
    download = client.get(f"{url}files/{sha256}/")
    assert hashlib.sha256(download.content).hexdigest() == sha256
    assert download["Content-Disposition"] == 'attachment; filename="sales-q4.pdf"'


def test_a_request_opens_its_own_files_and_no_others(client, cast, request_url):
    request, url = request_url
    other = open_request(run(engine.start("report", {"recipients": ["a@example.com"], "quarter": 1})))
    assert client.get(f"{url}files/{other.subject['report']['sha256']}/").status_code == 404
    client.force_login(cast.other_agent)
    assert client.get(f"{url}files/{request.subject['report']['sha256']}/").status_code == 403


def test_a_refused_decision_names_the_cause_and_keeps_what_was_typed(client, request_url):
    request, url = request_url
    stale = client.post(url, {"decision": "approve", "digest": "old", "comment": "Looks fine"})
    assert (stale.status_code, "has changed since" in stale.text, "Looks fine" in stale.text) == (
        409,
        True,
        True,
    )
    assert client.post(url, {"decision": "reject", "digest": request.digest}).status_code == 422
    done = client.post(url, {"decision": "approve", "digest": request.digest}, follow=True)
    assert "Approved: Send sales-q4.pdf to 1 recipient<" in done.text
    assert "Nothing is waiting" in client.get("/inbox/").text


def test_text_from_a_model_stays_text_and_hidden_characters_show(client, cast):
    publish(
        "INIT | task_received | | | G\nG | approve | | | @completed",
        "states: {G: {approval: {title: '{context.t}'}}}",
    )
    hostile = "<script>alert(1)</script> {{ 7|add:7 }} \u202egnp\0\ud800"
    file = {"name": hostile, "sha256": '"><b>', "content_type": "application/pdf"}
    task = engine.start("flow", {"t": hostile, hostile: [{hostile: file}]}, thread_id="t")
    for user, url in [
        (cast.approver, "/inbox/"),
        (cast.approver, f"/approvals/{open_request(task).pk}/"),
        (cast.operator, "/tasks/t/"),
    ]:
        client.force_login(user)
        body = client.get(url).text.partition("<body>")[2]
        assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7|add:7 }}" in body
        assert "U+202E" in body
        assert not any(raw in body for raw in ("<script>", "<b>", "\u202e"))
