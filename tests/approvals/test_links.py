import pytest
from django.test import Client

from agentflow import engine
from agentflow.accounts.actor import Actor
from agentflow.accounts.people import add_user, change_user
from agentflow.accounts.roles import Role
from agentflow.accounts.tokens import issue_token
from approvals.audience import waiting_for
from approvals.models import Decision, Link
from approvals.requests import open_request
from tests.support.inline import advance, answer, context, run
from tests.support.tables import publish_report


@pytest.fixture
def stranger():
    """A browser with no session and no cookies."""
    return Client(enforce_csrf_checks=True)


def approval(task, **more):
    return {"decision": "approve", "digest": open_request(task).digest} | more


def test_a_link_shows_on_get_and_decides_once_on_post(ask, post, stranger, confirm):
    task = ask("{quorum: 2}")
    path = confirm(stranger, post()["approver"].path)
    shown = [stranger.head(path), stranger.get(path), stranger.get(path, approval(task))]
    assert ([page.status_code for page in shown], Decision.objects.count()) == ([200] * 3, 0)
    assert ("Pay the supplier." in shown[1].text, shown[1]["Referrer-Policy"]) == (True, "no-referrer")
    assert "Your approval is recorded" in stranger.post(path, approval(task)).text
    used = stranger.get(path).text
    assert ("<strong>approver</strong> approved" in used, "1 more person must approve it." in used) == (
        True,
        True,
    )
    again = stranger.post(path, approval(task, decision="reject", comment="No"))
    assert (again.status_code, "works only once" in again.text) == (409, True)
    assert Decision.objects.values_list("by__username", "route").get() == ("approver", "link")
    assert "link" in task.audit.get(action="decision").details


def test_a_link_is_stored_hashed_and_opens_its_request_and_files_alone(cast, post, stranger, confirm):
    publish_report()
    mine = open_request(run(engine.start("report", {"recipients": ["a@example.com"]})))
    path = confirm(stranger, post()["approver"].path)
    other = open_request(run(engine.start("report", {"recipients": ["a@example.com"], "quarter": 1})))
    assert path.split("/")[2] not in str(list(Link.objects.values()))
    files = [f"{path}files/{request.subject['report']['sha256']}/1.png" for request in (mine, other)]
    assert [stranger.get(file).status_code for file in files] == [200, 404]
    assert [stranger.get(url).status_code for url in (path, "/inbox/", f"/approvals/{mine.pk}/")] == [
        200,
        302,
        302,
    ]
    assert (
        stranger.post(path, {"decision": "hand_over", "to": "finance", "digest": mine.digest}).status_code
        == 403
    )
    assert "not one that we sent" in stranger.get(path[:-3] + "/").text
    engine.cancel(mine.task, reason="No")
    assert stranger.get(files[0]).status_code == 409


def lose_and_regain_role(task, cast):
    groups = list(cast.approver.groups.all())
    cast.approver.groups.clear()
    cast.approver.groups.set(groups)


def deactivate_for_a_while(task, cast):
    for active in (False, True):
        change_user(cast.approver, cast.approver.email, [Role.APPROVER], [], active=active, by=None)


def move(task, cast):
    change_user(cast.approver, "new@example.com", [Role.APPROVER], [], active=True, by=None)


@pytest.mark.parametrize(
    ("what_happens", "words"),
    [
        (lambda task, cast: advance(3 * 86400), "This link has expired"),
        (lambda task, cast: advance(5 * 86400), "its deadline has passed"),
        (lambda task, cast: (advance(5 * 86400), run()), "expired before anybody decided"),
        (lambda task, cast: answer(task, cast.finance, edits={"amount": 6}), "superseded"),
        (lambda task, cast: answer(task, cast.finance, "reject"), "finance has already rejected"),
        (lambda task, cast: engine.cancel(task, reason="No"), "withdrawn"),
        (lose_and_regain_role, "lost the approver role"),
        (deactivate_for_a_while, "lost the approver role"),
        (move, "address was changed"),
        (lambda task, cast: [answer(task, cast.finance, edits={"amount": n}) for n in (6, 5)], "superseded"),
    ],
)
def test_a_dead_link_says_why_and_hands_back_what_was_typed(
    ask, cast, post, stranger, confirm, what_happens, words
):
    task = ask("{quorum: 2, editable: [amount]}", deadline="4d")
    path, form = confirm(stranger, post()["approver"].path), approval(task, comment="My own words")
    what_happens(task, cast)
    seen, refused = stranger.get(path), stranger.post(path, form)
    assert (words in seen.text, "<form" in seen.text, "Amount" in seen.text) == (True, False, False)
    assert (words in refused.text, "My own words" in refused.text) == (True, True)
    assert not Decision.objects.filter(by=cast.approver).exists()


def test_with_require_login_the_mail_has_no_link_and_an_edit_cannot_get_past_it(ask, post, stranger, confirm):
    strict = ask("{require_login: true}")
    assert (post()["approver"].path, Link.objects.count()) == (f"/approvals/{open_request(strict).pk}/", 0)
    task = ask("{editable: [amount], rules: [{when: context.amount > 100, require_login: true}]}")
    refused = stranger.post(
        confirm(stranger, post()["approver"].path), approval(task, **{"edit:amount": "500"})
    )
    assert (refused.status_code, "has signed in" in refused.text, 'value="500"' in refused.text) == (
        403,
        True,
        True,
    )
    assert open_request(task).subject["amount"] == 5


def test_an_old_page_and_an_old_mail_cannot_approve_a_new_draft(cast, post, client, stranger, flows):
    publish_report()
    send = flows.stub("send_report", {})
    thread = flows.start("report", {"recipients": ["a@example.com"]})
    first, path = thread.approval, post()["approver"].path
    flows.advance("3d")
    thread.retry(checkpoint=2, effects={thread.task.effects.get().pk: "redo"})
    second = thread.approval
    client.force_login(cast.approver)
    for digest in (first.digest, second.digest):
        form = {"decision": "approve", "digest": digest}
        for refused in (client.post(f"/approvals/{first.pk}/", form), stranger.post(path, form)):
            assert (refused.status_code, "superseded" in refused.text) == (409, True)
    assert f"/approvals/{second.pk}/" in client.get(f"/approvals/{first.pk}/").text
    thread.decide("approve")
    assert [call["report"].sha256 for call in send.calls] == [second.subject["report"]["sha256"]]
    assert first.subject != second.subject


def test_the_requester_is_refused_by_every_route_and_an_approver_counts_once_by_two(
    ask, cast, post, client, stranger, confirm
):
    requester = add_user("requester", "requester@example.com", list(Role))
    requester.is_superuser = requester.is_staff = True
    requester.save()
    task = ask("{quorum: 2}", by=requester)
    request, mails, form = open_request(task), post(), approval(task)
    page, route = f"/approvals/{request.pk}/", f"/api/v1/approvals/{request.pk}/decisions"

    def by_api(user, **more):
        headers = {"Authorization": f"Bearer {issue_token(user)}"}
        return stranger.post(route, form | more, content_type="application/json", headers=headers).status_code

    client.force_login(requester)
    assert ("requester" in mails, page in client.get("/inbox/").text) == (False, False)
    assert all('name="decision"' not in client.get(url).text for url in (page, f"/tasks/{task.thread_id}/"))
    assert (
        "You started this task"
        in client.post("/inbox/several/", form | {"item": f"{request.pk}:{request.digest}"}).text
    )
    tries = [client.post(page, form).status_code, client.post(mails["approver"].path, form).status_code]
    assert [*tries, by_api(requester), by_api(requester, on_behalf_of="approver")] == [403] * 4

    for name in ("approver", "finance"):
        confirm(stranger, mails[name].path)
    assert (by_api(cast.approver), stranger.post(mails["approver"].path, form).status_code) == (200, 409)
    assert (request.decisions.count(), run(task).status) == (1, "waiting")
    stranger.post(mails["finance"].path, form)
    assert (run(task).status, context(task)["paid"]) == ("completed", 5)


def test_a_cancelled_task_leaves_no_item_and_no_reminder(ask, cast, post, stranger):
    task = ask("{remind_every: 10m}")
    path = post()["approver"].path
    engine.cancel(task, reason="Not needed")
    advance(601)
    assert (waiting_for(Actor(cast.approver)).count(), post()) == (0, {})
    assert "This request was withdrawn." in stranger.get(path).text
