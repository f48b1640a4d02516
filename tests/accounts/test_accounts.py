import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db.models import F

from agentflow.accounts.models import Preferences, Token
from agentflow.accounts.people import add_user, find_user
from agentflow.accounts.roles import Role, groups_of
from agentflow.accounts.tokens import issue_token
from agentflow.records.models import AuditEntry
from tests.support.inline import deliver

PASSWORD = "correct horse"


@pytest.fixture
def sign_in(cast, client):
    cast.approver.set_password(PASSWORD)
    cast.approver.save()
    return lambda password, name="approver": client.post(
        "/sign-in/", {"username": name, "password": password}
    )


def follow_mailed_link(client, mailoutbox, password):
    deliver()
    [mail] = mailoutbox
    path = re.search(r"/set-password/\S+", mail.body)[0]
    form = client.get(path, follow=True).request["PATH_INFO"]
    return path, client.post(form, {"new_password1": password, "new_password2": password}, follow=True)


def test_five_wrong_passwords_lock_a_name_for_a_while(sign_in):
    assert [sign_in("wrong").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    locked = sign_in(PASSWORD)
    assert (locked.status_code, "Wait 15 minutes" in locked.text) == (429, True)
    assert sign_in("wrong", "finance").status_code == 200
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert sign_in(PASSWORD).status_code == 302


def test_a_name_that_no_database_could_hold_is_only_a_wrong_one(sign_in):
    assert [sign_in("x", name).status_code for name in ("a\0b", "a" * 5000)] == [200, 200]


def test_a_reset_link_works_once_lifts_the_lock_and_reveals_no_addresses(sign_in, client, mailoutbox):
    for _ in range(5):
        sign_in("wrong")
    answers = [
        client.post("/reset-password/", {"email": email}, follow=True).text
        for email in ("APPROVER@example.com",) * 2 + ("nobody@example.com",)
    ]
    assert all("it is sent a link" in answer for answer in answers)
    path, landed = follow_mailed_link(client, mailoutbox, "another horse")
    assert landed.request["PATH_INFO"] == "/inbox/"
    client.logout()
    assert "no longer works" in client.get(path, follow=True).text
    assert [sign_in(password).status_code for password in (PASSWORD, "another horse")] == [200, 302]


def test_a_password_is_changed_with_the_old_one(sign_in, client):
    sign_in(PASSWORD)
    new = {"new_password1": "another horse", "new_password2": "another horse"}
    assert [
        client.post("/account/password/", new | {"old_password": old}).status_code for old in ("x", PASSWORD)
    ] == [200, 302]
    assert find_user("approver").check_password("another horse")


def test_a_token_is_shown_once_kept_hashed_and_revoked_only_by_its_owner(cast, client):
    theirs = issue_token(cast.agent)
    client.force_login(cast.operator)
    mine = re.search(r"af_[\w-]+", client.post("/account/tokens/", {"name": "CI"}).text)[0]
    assert mine not in client.get("/account/").text + str(list(Token.objects.values()))

    def works():
        return [
            client.get("/api/v1/tasks", headers={"Authorization": f"Bearer {token}"}).status_code
            for token in (mine, theirs)
        ]

    assert works() == [200, 200]
    for token in Token.objects.all():
        client.post("/account/tokens/", {"revoke": token.pk})
    assert (works(), AuditEntry.objects.get(action="revoke_token").actor) == ([401, 200], "operator")


def test_an_admin_adds_and_changes_people_and_is_audited(cast, client, mailoutbox):
    client.force_login(add_user("admin", "admin@example.com", [Role.ADMIN]))
    form = {"name": "new", "email": "new@example.com", "roles": ["approver"], "groups": " legal, finance,"}
    assert [client.post("/new-person/", form).status_code for _ in range(2)] == [302, 422]
    assert groups_of(find_user("new")) == {"agentflow:approver", "legal", "finance"}
    assert "new@example.com" in client.get("/people/", {"q": "LEGAL"}).text
    assert [client.post(f"/people/{name}/tokens/").status_code for name in ("new", "agent")] == [403, 200]
    assert (
        client.post("/people/new/", form | {"groups": "agentflow:operator", "active": "on"}).status_code
        == 422
    )
    assert "Only another admin" in client.post("/people/admin/", form | {"active": "on"}).text
    client.post("/people/finance/", form)
    assert (find_user("finance").is_active, AuditEntry.objects.get(action="change_user").actor) == (
        False,
        "admin",
    )
    client.logout()
    assert follow_mailed_link(client, mailoutbox, PASSWORD)[1].context["user"].username == "new"


def test_the_browsers_language_and_zone_hold_until_the_person_chooses(cast, client):
    client.force_login(cast.approver)
    client.cookies["agentflow_zone"] = "Europe%2FMadrid"
    spanish = {"Accept-Language": "es-MX,en;q=0.5"}
    assert "No tienes nada pendiente" in client.get("/inbox/", headers=spanish).text
    assert Preferences.objects.values_list("seen_language", "seen_time_zone").get() == ("es", "Europe/Madrid")
    client.cookies["agentflow_zone"] = "../../etc/passwd"
    client.post("/account/", {"language": "en", "time_zone": "Asia/Tokyo"})
    issue_token(cast.approver)
    page = client.get("/account/", headers=spanish).text
    assert ('<html lang="en">' in page, " JST" in page) == (True, True)
