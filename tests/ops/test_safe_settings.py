"""What an installation refuses to start with, and what it insists on whatever its servers' defaults."""

import subprocess
import sys

import pytest
from django.db import connection, transaction

from agentflow import engine
from agentflow.ops import safe_settings
from tests.ops.test_commands import refusal
from tests.support import needs
from tests.support.processes import Child, agentflow, free_port, until
from tests.support.tables import publish

PASSWORD = {"EMAIL_HOST": "mail.example.com", "EMAIL_HOST_PASSWORD": "hunter2"}
MODEL = {"AGENTFLOW_LLM_MODEL": "m"}


def problems(settings, given):
    for name, value in given.items():
        setattr(settings, name, value)
    return " ".join(safe_settings.problems())


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        (PASSWORD, "Use smtp+tls://"),
        ({"AGENTFLOW_PUBLIC_URL": "http://flows.example.com"}, "AGENTFLOW_PLAINTEXT_HOSTS=flows.example.com"),
        ({"AGENTFLOW_PUBLIC_URL": "http://127.0.0.1.example.com"}, "Put HTTPS in front"),
        (MODEL, "Set AGENTFLOW_LLM_URL"),
        (
            MODEL | {"AGENTFLOW_LLM_URL": "http://gpu.example.com/v1", "AGENTFLOW_LLM_KEY": "k"},
            "Use https://",
        ),
    ],
)
def test_a_setting_that_gives_something_away_is_refused_with_its_remedy(settings, given, remedy):
    assert remedy in problems(settings, given)


@pytest.mark.parametrize(
    "given",
    [
        PASSWORD | {"EMAIL_USE_TLS": True},
        PASSWORD | {"EMAIL_HOST": "localhost"},
        PASSWORD | {"AGENTFLOW_PLAINTEXT_HOSTS": ["Mail.example.com"]},
        {"AGENTFLOW_PUBLIC_URL": "http://[::1]:8000"},
        MODEL | {"AGENTFLOW_LLM_KEY": "k"},
    ],
)
def test_tls_loopback_and_a_host_that_is_allowed_by_name_are_not(settings, given):
    assert problems(settings, given) == ""


def test_no_command_runs_with_a_short_key():
    assert "openssl rand -base64 48" in refusal(agentflow("up", secret_key="short"))


def test_our_commits_are_synchronous_whatever_the_default(database):
    def setting():
        with connection.cursor() as cursor:
            cursor.execute("SELECT setting, source FROM pg_settings WHERE name = 'synchronous_commit'")
            return cursor.fetchone()

    assert setting() == ("on", "client")
    publish("INIT | task_received | | | @completed")
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL synchronous_commit = off")  # As on a host project's connection.
        engine.start("flow", {})
        assert setting()[0] == "on"


def test_rediss_verifies_the_certificate_and_its_host_name(tmp_path):
    port, certificate, key = free_port(), tmp_path / "certificate.pem", tmp_path / "key.pem"
    made = [
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=localhost",
        "-addext",
        "subjectAltName=DNS:localhost",
    ]
    openssl = needs.program("openssl", get="apt install openssl")
    subprocess.run([openssl, *made, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = [
        "--port",
        "0",
        "--tls-port",
        str(port),
        "--tls-cert-file",
        certificate,
        "--tls-key-file",
        key,
        "--tls-auth-clients",
        "no",
    ]
    redis = Child(
        tmp_path / "log",
        [
            needs.program("redis-server", get="apt install redis-server"),
            *tls,
            "--bind",
            "127.0.0.1",
            "--save",
            "",
        ],
    )
    connect = "from agentflow.celery import app; app.connection().ensure_connection(max_retries=0)"

    def errors(url):
        return agentflow(command=[sys.executable, "-c", connect], broker_url=url).stderr

    try:
        until(lambda: "Ready to accept" in redis.output)
        assert "CERTIFICATE_VERIFY_FAILED" in errors(f"rediss://localhost:{port}")
        assert "mismatch" in errors(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")
        assert errors(f"rediss://localhost:{port}?ssl_ca_certs={certificate}") == ""
    finally:
        redis.destroy(politely=False)
