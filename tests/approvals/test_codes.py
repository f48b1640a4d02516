"""A link works only for its owner."""

import pytest
from django.test import Client

from agentflow import engine
from agentflow.accounts.people import change_user
from agentflow.accounts.roles import Role
from approvals.models import Decision
from approvals.requests import open_request
from tests.support.inline import advance, answer, run
from tests.support.tables import publish_report


@pytest.fixture
def path(ask, post):
    ask("{title: Pay Acme}", deadline="90d")
    return post()["approver"].path


def shows_request(page):
    return "Pay the supplier." in page.text


def wrong(code):
    return f"{(int(code) + 1) % 10**6:06}"


def test_a_forwarded_link_shows_nothing_and_decides_nothing(cast, post, client):
    publish_report()
    request = open_request(run(engine.start("report", {"recipients": ["board@example.com"]})))
    path = post()["approver"].path
    page = client.get(path).text
    assert [words for words in ("sales-q4", "board@", "approver", request.digest) if words in page] == []
    assert (page.count("<button"), post()) == (1, {})
    assert client.get(f"{path}files/{request.subject['report']['sha256']}/").status_code == 403
    refused = client.post(path, {"decision": "approve", "digest": request.digest, "comment": "My words"})
    assert (refused.status_code, "My words" in refused.text, Decision.objects.count()) == (403, True, 0)
    answer(request.task, cast.finance, "reject")
    page = client.get(path).text
    assert ("already been decided" in page, "finance" in page, "sales-q4" in page) == (True, False, False)


def test_after_the_code_later_links_open_at_once_for_30_days_in_that_browser_alone(path, ask, post, client):
    assert "Check your mail" in client.post(path, follow=True).text
    mail = post()["approver"]
    assert (mail.path, "Pay Acme" in mail.body) == ("", False)
    assert shows_request(client.post(path, {"code": f" {mail.code[:3]} {mail.code[3:]}"}, follow=True))
    assert "has been used" in Client().post(path, {"code": mail.code}).text
    for days, opens in ((29, True), (2, False)):
        advance(days * 86400)
        ask(deadline="90d")
        mails = post()
        assert [shows_request(client.get(mails[name].path)) for name in ("approver", "finance")] == [
            opens,
            False,
        ]


def test_an_owner_who_is_signed_in_needs_no_code(path, cast, client):
    client.force_login(cast.approver)
    assert shows_request(client.get(path))


def test_a_known_browser_is_forgotten_when_its_owners_address_changes(path, ask, post, cast, client, confirm):
    confirm(client, path)
    change_user(cast.approver, "approver@example.org", [Role.APPROVER], [], active=True, by=None)
    ask()
    assert not shows_request(client.get(post()["approver"].path))


def test_five_wrong_codes_end_the_link_for_unknown_browsers_even_across_new_codes(path, post, client):
    statuses = []
    for tries in (3, 2):
        client.post(path)
        code = post()["approver"].code
        assert "has 6 digits" in client.post(path, {"code": "12"}).text
        statuses += [client.post(path, {"code": wrong(code)}).status_code for _ in range(tries)]
        advance(120)
    assert statuses == [422] * 4 + [403]
    assert (
        "Too many wrong codes" in client.post(path, {"code": code}).text,
        client.post(path).status_code,
    ) == (True, 403)


def test_a_code_expires(path, post, client):
    client.post(path)
    code = post()["approver"].code
    advance(16 * 60)
    page = client.post(path, {"code": code}).text
    assert ("has expired" in page, "Email me a code" in page) == (True, True)


def test_a_double_click_sends_one_mail_and_a_link_causes_five_at_most(path, post, client):
    codes = []
    for _ in range(7):
        pages = [client.post(path) for _ in range(2)]
        codes += [mail.code for mail in post().values()]
        advance(61)
    assert (len(codes), len(set(codes)), "Too many codes" in pages[0].text) == (5, 1, True)


def test_many_links_cannot_flood_their_owner(ask, post, client):
    sent = 0
    for _ in range(12):
        ask()
        client.post(post()["approver"].path)
        sent += len(post())
    assert sent == 10


def test_another_site_cannot_post_a_link_in_its_owners_browser(path, client, confirm):
    digest = client.get(confirm(client, path)).context["approval"].digest
    form = {"decision": "approve", "digest": digest}
    statuses = [
        client.post(path, form, headers={"Sec-Fetch-Site": site}).status_code
        for site in ("cross-site", "same-site", "same-origin")
    ]
    assert (statuses, Decision.objects.count()) == ([403, 403, 200], 1)
