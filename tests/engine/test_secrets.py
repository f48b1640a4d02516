import re
from urllib.parse import quote

import pytest
from django.db import connection

from agentflow import NotPerformed, action, engine
from agentflow.machine.errors import Conflict
from agentflow.records.verify import verify
from tests.support.tables import publish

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
    assert seen[-1][1] == stolen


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
