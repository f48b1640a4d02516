import re
from typing import Any
from urllib.parse import quote

import pytest
from django.db import connection

from agentflow import NotPerformed, action, engine
from agentflow.machine.errors import Conflict, Invalid
from agentflow.records.verify import verify
from tests.support.tables import one_step, publish

TOKEN, PASSWORD, CODE = "tok/3n 'hunter2'", "correct-horse", "one-time-code"
ROWS = """
INIT | task_received | | | LOGIN
LOGIN | done | | log_in | GATE
GATE | approve | | | WAIT
WAIT | code | | | USE
USE | done | | use | @completed | with: {header: "'Bearer ' + context.token"}
"""
SETTINGS = "secret: [token, login, code]\nstates: {WAIT: {accepts: [code]}}"


@pytest.fixture
def seen():
    calls = []

    @action(emits="done", effect="idempotent")
    def log_in(step, login: dict):
        with step.span(f"as {login['password']}") as span:
            span["token"] = TOKEN
        return {"token": TOKEN, "echo": f"{login['password']} at ?t={quote(TOKEN)}"}

    @action(emits="done")
    def use(step, header: str, code: str):
        calls.append((header, code))
        if len(calls) == 1:
            raise NotPerformed("x" * 1990 + f"{TOKEN} {header!r}")

    @log_in.undo
    def log_out(step, result, login):
        calls.append((result["token"], login["password"]))

    publish(ROWS, SETTINGS)
    return calls


def finished(flows):
    thread = flows.start("flow", {"login": {"password": PASSWORD}})
    thread.send("code", {"code": CODE})
    thread.decide("approve")
    thread.retry(context={"code": CODE + "2"})
    thread.retry()
    thread.decide("approve")
    return thread


def everything_stored():
    with connection.cursor() as cursor:
        cursor.execute(
            " UNION ALL ".join(
                f"SELECT t::text FROM {table} t" for table in connection.introspection.django_table_names()
            )
        )
        return str(cursor.fetchall())


def test_actions_get_the_values_and_no_table_holds_them(flows, seen):
    thread = finished(flows)
    thread.compensate()
    assert seen == [(f"Bearer {TOKEN}", CODE), (f"Bearer {TOKEN}", CODE + "2"), (TOKEN, PASSWORD)]
    assert all(re.fullmatch("secret:[0-9a-f]{32}", thread.context[key]) for key in ("token", "login", "code"))
    stored = everything_stored()
    assert thread.context["token"] in stored
    assert [part for part in ("hunter2", "tok/3n", PASSWORD, CODE) if part in stored] == []


def test_a_handle_from_another_task_reveals_nothing(flows, seen):
    stolen = finished(flows).context["code"]
    thread = flows.start("flow", {"login": {"password": "mine"}, "code": stolen})
    thread.decide("approve")
    thread.send("code")
    assert (thread.task.cause, len(seen)) == ("secret_unavailable", 2)
    assert "handle of another task's secret" in thread.task.reason


def test_a_start_with_secrets_is_safe_to_repeat(seen):
    first = engine.start("flow", {"login": {"password": PASSWORD}}, thread_id="t")
    assert engine.start("flow", {"login": {"password": PASSWORD}}, thread_id="t") == first
    with pytest.raises(Conflict):
        engine.start("flow", {"login": {"password": "other"}}, thread_id="t")


def test_secrets_are_wiped_30_days_after_the_task_ends_and_never_while_it_waits(flows, seen):
    thread, waiting = finished(flows), flows.start("flow", {"login": {"password": PASSWORD}})
    flows.advance("29d")
    again = engine.rerun(thread.thread_id, reason="r", repeat_effects=True)
    flows.advance("2d")
    assert set(thread.task.secrets.values_list("ciphertext", flat=True)) == {""}
    assert not any(task.secrets.filter(ciphertext="").exists() for task in (waiting.task, again))
    with pytest.raises(Conflict, match="give a new one"):
        engine.rerun(thread.thread_id, reason="r", repeat_effects=True)
    thread.compensate()
    assert (thread.status, "wiped" in thread.task.reason, verify().problems) == (
        "compensation_failed",
        True,
        [],
    )


def test_under_another_key_the_task_stops_instead_of_sending_a_handle(flows, seen, settings):
    thread = flows.start("flow", {"login": {"password": PASSWORD}})
    thread.decide("approve")
    old, settings.SECRET_KEY = str(settings.SECRET_KEY), "another"
    thread.send("code", {"code": CODE})
    assert (thread.task.cause, seen) == ("secret_unavailable", [])
    settings.SECRET_KEY_FALLBACKS = [old]
    thread.retry()
    assert seen == [(f"Bearer {TOKEN}", CODE)]


@pytest.fixture
def echo():
    """An effect that notes what it is given, and returns `back`."""
    calls = []

    @action(emits="done")
    def echo(step, value: Any = None, back: dict | None = None):
        calls.append(value)
        return back

    return calls


def calling(source, settings=""):
    publish(
        f'INIT | task_received | | | A\nA | done | | echo | @completed | with: {{value: "{source}"}}',
        settings,
    )


@pytest.mark.parametrize(
    "rows",
    [
        "INIT | task_received | context.to.startsWith('RU') | | @failed\nINIT | task_received | | | @completed",
        "INIT | task_received | | | A | set: {copy: context.to}\nA | go | context.copy == 'x' | | @completed",
        "INIT | task_received | | | @completed | set: {length: size(context.to)}",
        "INIT | task_received | | echo | @completed | with: {value: context.to.iban}",
    ],
)
def test_a_table_that_looks_into_a_listed_secret_does_not_publish(echo, rows):
    with pytest.raises(Invalid, match="uses a secret"):
        publish(rows, "secret: [to]")


def test_a_guard_on_a_secret_that_no_check_could_foresee_fails_the_task(flows, echo):
    publish("""
    INIT | task_received | context.users.exists(u, u.password.startsWith('a')) | | @cancelled
    INIT | task_received | | echo | @completed
    """)
    thread = flows.start("flow", {"users": [{"name": "n", "password": "abcdef"}]})
    assert (thread.task.cause, "looks into a secret" in thread.task.reason, echo) == ("guard_error", True, [])


def test_what_a_secret_is_joined_to_is_secret_and_reaches_the_action(flows, echo):
    rows = """
    INIT | task_received | has(context.key) | | A | set: {header: "'Bearer ' + context.key"}
    A | done | | echo | @completed | with: {value: "{'Authorization': context.header}"}
    """
    publish(rows, "secret: [key, header]")
    assert (flows.start("flow", {"key": PASSWORD}).status, echo) == (
        "completed",
        [{"Authorization": f"Bearer {PASSWORD}"}],
    )
    assert PASSWORD not in everything_stored()


@pytest.mark.parametrize(
    ("settings", "given"),
    [
        ("", {"password": PASSWORD}),
        ("", {"apiKey": PASSWORD}),
        ("", {"call": [{"headers": {"Authorization": PASSWORD, "X-Api-Key": PASSWORD + "2"}}]}),
        ("", {"db_password": PASSWORD, "client_secret": PASSWORD, "access_token": PASSWORD}),
        ("secret: [cardnumber]", {"card_number": PASSWORD}),
    ],
)
def test_credentials_are_secret_unlisted_and_a_listed_name_matches_however_it_is_spelt(
    flows, echo, settings, given
):
    calling("context", settings)
    assert (flows.start("flow", given).status, echo) == ("completed", [given])
    assert PASSWORD not in everything_stored()


def test_what_only_sounds_like_a_credential_is_left_alone(flows, echo):
    given = {
        "next_page_token": "abcd",
        "max_tokens": 5,
        "has_password": True,
        "authorization": {"status": "ok"},
    }
    calling("1")
    assert flows.start("flow", given).context == given


def test_a_misspelt_secret_is_refused_in_the_table_or_in_the_input(echo):
    with pytest.raises(Invalid, match="Nothing reads ibann, and iban is not secret"):
        calling("context.iban", "secret: [ibann]")
    calling("1", "secret: [ibann]")
    with pytest.raises(Invalid, match=r"input\.iban"):
        engine.start("flow", {"iban": "ES91"})


def test_a_short_secret_stays_out_of_a_failures_reason_and_its_trace(flows):
    @action(emits="done")
    def charge(step, cvv: str):
        raise NotPerformed(f"The code {cvv} was declined for order 97310.")

    one_step("charge", settings="secret: [cvv]")
    thread = flows.start("flow", {"cvv": "731"})
    assert thread.task.reason == "NotPerformed: The code [secret] was declined for order 97310."
    assert "code 731" not in everything_stored()


def test_a_child_gets_its_parents_secret_under_any_key_and_hands_its_own_back(flows, echo):
    publish("INIT | task_received | | echo | @completed", name="child")
    rows = """
    INIT | task_received | | | KIDS
    KIDS | children_completed | | echo | @completed | with: {value: context.kid.api_key}
    """
    given = "{value: \"'Key ' + context.key\", back: context.back}"
    publish(
        rows, f"secret: [key]\nstates: {{KIDS: {{children: {{workflow: child, into: kid, with: {given}}}}}}}"
    )
    thread = flows.start("flow", {"key": PASSWORD, "back": {"api_key": CODE}})
    assert (thread.status, echo) == ("completed", [f"Key {PASSWORD}", CODE])
    engine.rerun(thread.task.children.get(), reason="r", repeat_effects=True)
    flows.run()
    assert (echo[-1], PASSWORD in everything_stored(), CODE in everything_stored()) == (
        f"Key {PASSWORD}",
        False,
        False,
    )


def test_after_the_key_is_rotated_a_part_of_a_secret_is_paid_and_a_start_is_still_a_repeat(
    flows, echo, settings
):
    @action(emits="done", effect="none")
    def pick(step, bank: dict):
        return {"value": bank["iban"]}

    rows = "INIT | task_received | | | P\nP | done | | pick | G\nG | approve | | echo | @completed"
    publish(rows, "secret: [bank]")
    given = {"bank": {"iban": "ES9121000418450200051332"}}
    thread = flows.start("flow", given, thread_id="t")
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [str(settings.SECRET_KEY)], "another" * 8
    assert engine.start("flow", given, thread_id="t") == thread.task
    with pytest.raises(Conflict):
        engine.start("flow", {"bank": {"iban": "another"}}, thread_id="t")
    thread.decide("approve")
    assert (thread.status, echo) == ("completed", ["ES9121000418450200051332"])


def test_the_store_keeps_a_secret_encrypted_and_whoever_reads_it_keeps_it_secret(flows, api, cast, echo):
    @action(emits="done", effect="database")
    def remember(step, key: str):
        for _ in range(2):
            step.store.put("logins", "shop", {"user": "ann", "header": f"Bearer {key}"})
        step.store.put("logins", "refresh_token", CODE)

    @action(emits="done", effect="none")
    def recall(step):
        return {
            "value": [step.store.get("logins", "shop")["header"], step.store.get("logins", "refresh_token")]
        }

    one_step("remember", settings="secret: [key]")
    flows.start("flow", {"key": PASSWORD})
    publish(
        "INIT | task_received | | | A\nA | done | | recall | B\nB | done | | echo | @completed", name="other"
    )
    assert (flows.start("other").status, echo) == ("completed", [[f"Bearer {PASSWORD}", CODE]])
    assert (PASSWORD in everything_stored(), CODE in everything_stored()) == (False, False)
    assert api(cast.operator, "/store/logins/shop").json()["value"] == {
        "user": "ann",
        "header": "Bearer [secret]",
    }


def test_a_credential_that_an_approver_types_is_sealed_too(flows, echo):
    rows = "INIT | task_received | | | G\nG | approve | | echo | @completed"
    publish(rows, "states: {G: {approval: {editable: [value]}}}")
    flows.start("flow", {"value": {"user": "ann"}}).decide("approve", edits={"value": {"password": PASSWORD}})
    assert (echo, PASSWORD in everything_stored()) == ([{"password": PASSWORD}], False)


def test_a_quoted_secret_still_works_and_ordinary_words_stay(flows):
    urls = []

    @action(emits="done", effect="none")
    def make_link(step, token: str, credentials: dict):
        return {"url": f"https://x/?t={quote(token, '')}", "status": "delivered to oliver@acme.com"}

    @action(emits="done")
    def follow(step, url: str):
        urls.append(url)

    publish(
        "INIT | task_received | | | A\nA | done | | make_link | B\nB | done | | follow | @completed",
        "secret: [iban]",
    )
    given = {"token": "ab+cd/ef=", "credentials": {"user": "acme", "mode": "live"}}
    others = {
        "customer": {"iban": "ES91"},
        "github_token": "ghp1",
        "api_keys": ["key1"],
        "secrets": {"a": "sk_1"},
    }
    thread = flows.start("flow", given | others)
    assert (urls, thread.context["status"]) == (
        ["https://x/?t=ab%2Bcd%2Fef%3D"],
        "delivered to oliver@acme.com",
    )
    assert not re.search("ab%2B|ES91|ghp1|key1|sk_1", str(thread.context))


def test_a_set_cannot_put_a_credential_in_the_clear(database):
    rows = "INIT | task_received | | | @completed | set: {token: context.answer.%s}"
    publish(rows % "access_token")
    with pytest.raises(Invalid, match="stored in the clear"):
        publish(rows % "value")
