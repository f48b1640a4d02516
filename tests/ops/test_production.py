import json
import signal
import socket
import sys

import httpx
import psutil
import pytest
from django.db import connection
from prometheus_client.parser import text_string_to_metric_families

from agentflow import engine
from agentflow.accounts.tokens import issue_token
from agentflow.ops import doctor
from agentflow.ops.demo.mailbox import serving
from agentflow.records.models import Worker
from tests.support.processes import agentflow, reaches, serve, until
from tests.support.shop import Shop
from tests.support.tables import one_step, publish

pytestmark = pytest.mark.usefixtures("provider_actions")


def test_behind_https_the_deployment_checks_are_clean_and_only_probes_go_unredirected(web):
    public = {"public_url": "https://flows.example.com/in"}
    checked = agentflow("check", "--deploy", "--fail-level", "WARNING", **public)
    assert (checked.returncode, checked.stderr) == (0, "")
    with httpx.Client(base_url=web(**public).url, trust_env=False) as direct:
        assert direct.get("/sign-in/").headers["Location"] == "https://flows.example.com/in/sign-in/"
        assert (
            "max-age"
            in direct.get("/sign-in/", headers={"X-Forwarded-Proto": "https"}).headers[
                "Strict-Transport-Security"
            ]
        )
        assert [
            direct.get(path).status_code for path in ("/healthz", "/healthz?only=database", "/metrics")
        ] == [503, 200, 401]


def test_metrics_need_a_reader_and_count_what_there_is(flows, cast, client):
    Shop().refuse("b")
    flows.start("flow"), flows.start("flow"), engine.start("flow", {})

    def scrape(token):
        return client.get("/metrics", headers={"Authorization": f"Bearer {token}"})

    assert [scrape(token).status_code for token in ("wrong", issue_token(cast.agent))] == [401, 403]
    families = text_string_to_metric_families(scrape(issue_token(cast.auditor)).text)
    seen = {
        (sample.name, sample.labels.get("status")): sample.value
        for family in families
        for sample in family.samples
    }
    assert [seen["agentflow_tasks", status] for status in ("completed", "failed", "queued", "in_doubt")] == [
        1,
        1,
        1,
        0,
    ]
    assert [
        seen[f"agentflow_{name}", None] for name in ("tasks_recoverable", "tasks_due", "requests_open")
    ] == [1, 1, 0]


def test_json_logs_name_the_thread_in_the_engines_lines_and_an_actions_own(worker):
    one_step("look")
    child = worker(log_format="json", log_level="info")
    reaches(engine.start("flow", {}, thread_id="t1"), "completed")
    child.stop(signal.SIGTERM)
    lines = [json.loads(line) for line in child.output.splitlines() if line and "Warm shutdown" not in line]
    assert [line["message"] for line in lines if line["thread_id"] == "t1"] == ["Looking.", "done: END"]
    assert all({"timestamp", "level", "logger"} <= line.keys() for line in lines)


def test_the_web_servers_own_lines_are_json_too_and_a_probe_writes_none(database, spawn):
    children = []
    url = serve(lambda command: children.append(spawn(command=command, log_format="json")))
    assert httpx.get(f"{url}/healthz", trust_env=False).status_code == 503
    psutil.Process(children[0].pid).children()[0].kill()
    [line] = until(lambda: children[0].output.splitlines())
    assert json.loads(line)["logger"] == "gunicorn.error"


def test_a_pool_full_of_broken_connections_soon_gives_a_sound_one(database):
    links = [connection.pool.getconn(10) for _ in range(8)]
    with connection.cursor() as cursor:
        for link in links:
            cursor.execute("SELECT pg_terminate_backend(%s, 5000)", [link.info.backend_pid])
            connection.pool.putconn(link)
    connection.close()
    assert not Worker.objects.exists()


def test_a_database_that_was_migrated_for_another_broker_gets_one_sentence(database):
    with connection.cursor() as cursor:
        cursor.execute("ALTER SCHEMA pgmq RENAME TO elsewhere")
        try:
            refused, found = agentflow("worker"), diagnosis()
        finally:
            cursor.execute("ALTER SCHEMA elsewhere RENAME TO pgmq")
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    assert all("run `agentflow migrate`" in words for words in (refused.stderr, found["broker"]))


def diagnosis(**variables):
    result = agentflow("doctor", **variables)
    assert "Traceback" not in result.stderr
    found = [line.split(": ", 1) for line in result.stdout.splitlines()]
    return {name: " ".join(words for other, words in found if other == name) for name, _ in found}


def test_doctor_passes_what_works_and_names_what_does_not(worker, web):
    one_step("charge")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
        worker(actions="agentflow", secret_key="another" * 8)
        found = diagnosis(
            broker_url=f"redis://{nowhere}",
            email_url=f"smtp://{nowhere}",
            public_url=f"http://{nowhere}",
            secret_key="a third" * 8,
        )
    expected = {
        "database": "fsync is off",
        "broker": "Check AGENTFLOW_BROKER_URL",
        "workers": "None has charge, which flow uses",
        "mail": "127.0.0.1 cannot be used",
        "public URL": "does not answer",
        "key": "not the one that this database was used with",
        "tables": "charge is gone",
    }
    assert {name: words in found[name] for name, words in expected.items()} == dict.fromkeys(
        expected, True
    ), found
    assert "the same AGENTFLOW_SECRET_KEY" in found["key"]

    worker(secret_key="another" * 8)
    with serving(object()) as port:
        url = web(secret_key="another" * 8).url
        well = {"email_url": f"smtp://127.0.0.1:{port}", "public_url": url, "secret_key": "another" * 8}
        found = diagnosis(actions="tests.support.provider_actions", **well)
    assert [name for name, words in found.items() if words != "fine"] == ["database"]


def test_doctor_notices_a_disabled_guard_and_a_missing_migration(flows):
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE agentflow_checkpoint DISABLE TRIGGER USER")
        cursor.execute("DELETE FROM django_migrations WHERE app = 'agentflow_examples'")
    said = " ".join(doctor.database())
    assert ("guards agentflow_checkpoint is disabled" in said, "Run `agentflow migrate`" in said) == (
        True,
        True,
    )


def test_doctor_notices_secrets_that_the_key_cannot_read(flows, settings):
    publish("INIT | task_received | | | W\nW | go | | | @completed", "secret: [token]")
    flows.start("flow", {"token": "hunter2"})
    old, settings.SECRET_KEY = str(settings.SECRET_KEY), "another" * 8
    assert "AGENTFLOW_OLD_SECRET_KEYS" in " ".join(doctor.key())
    settings.SECRET_KEY_FALLBACKS = [old]
    assert list(doctor.key()) == []


def test_a_chunked_body_is_read_whole(cast, web):
    publish("INIT | task_received | | | @completed")
    headers = {"Authorization": f"Bearer {issue_token(cast.agent)}", "Content-Type": "application/json"}
    with httpx.Client(base_url=web().url, headers=headers, trust_env=False) as direct:
        pieces = (
            [b'{"workflow": "flow", ', b'"input": {"a": "%b"}}' % (b"x" * size)] for size in (1, 11_000_000)
        )
        assert [direct.post("/api/v1/tasks", content=iter(each)).status_code for each in pieces] == [201, 413]


@pytest.mark.parametrize(
    ("setting", "said"),
    [("temp_file_limit = 0", "disk is full"), ("transaction_read_only = on", "read-only")],
)
def test_a_database_that_can_store_nothing_is_not_healthy(flows, client, setting, said):
    assert client.get("/healthz?only=database").status_code == 200
    with connection.cursor() as cursor:
        cursor.execute(f"SET LOCAL {setting}")
    assert (client.get("/healthz?only=database").status_code, said in " ".join(doctor.database())) == (
        503,
        True,
    )


def test_under_a_host_projects_manage_py_a_refusal_is_a_sentence(database):
    manage = (
        "import os, sys; os.environ['DJANGO_SETTINGS_MODULE'] = 'agentflow.settings'\n"
        "from django.core.management import execute_from_command_line; execute_from_command_line(sys.argv)"
    )
    refused = agentflow("start", "nothing", command=[sys.executable, "-c", manage])
    assert (refused.returncode, refused.stderr) == (
        1,
        "There is no workflow 'nothing'. Publish its table first.\n",
    )
