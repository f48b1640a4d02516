"""A real standby, promoted under running workers."""

import signal

import psycopg
import pytest
from django.db import connection

from agentflow import engine
from agentflow.engine.effects import failover
from agentflow.ops import doctor
from agentflow.ops.connecting import libpq_parameters
from agentflow.records.models import AuditEntry, Installation, Pause, Task
from agentflow.records.outages import end_session
from tests.support.processes import reaches, until
from tests.support.tables import one_step


def restart(postgres, meanwhile):
    connection.close()
    connection.close_pool()
    postgres.stop()
    try:
        meanwhile()
    finally:
        postgres.start()


def ask(sql):
    with psycopg.connect(**libpq_parameters(), autocommit=True) as direct:
        direct.execute(sql)


@pytest.mark.parametrize("is_synchronous", [False, True])
def test_a_new_timeline_pauses_effects_unless_replication_is_synchronous(
    worker, provider, postgres, is_synchronous
):
    one_step("look")
    child = worker("--concurrency", 2, synchronous_replication=is_synchronous)
    reaches(engine.start("flow", {}), "completed")
    one_step("charge_blindly")
    child.signal_all(signal.SIGSTOP)
    task = engine.start("flow", {"url": provider.url})
    restart(postgres, (postgres.home.data / "standby.signal").touch)
    try:
        child.signal_all(signal.SIGCONT)
        until(lambda: "read-only" in child.output or "recovery" in child.output)
    finally:
        ask("SELECT pg_promote()")
    if not is_synchronous:
        until(Pause.objects.filter(action="charge_blindly", by="failover").exists)
        one_step("look")
        reaches(engine.start("flow", {}), "completed")
        assert (provider.requests, "failover: charge_blindly" in " ".join(doctor.workers())) == ([], True)
        engine.resume("charge_blindly", reason="The bank has no such payment.")
    reaches(task, "completed")
    assert (len(provider.requests), AuditEntry.objects.filter(action="failover").count()) == (
        1,
        not is_synchronous,
    )


def test_a_dump_that_was_restored_by_hand_pauses_effects_once(settings):
    settings.AGENTFLOW_SYNCHRONOUS_REPLICATION = True
    one_step("charge")
    Installation.objects.create(pk=1, timeline="1234 00000001")
    for expected in (["charge"], []):
        Pause.objects.all().delete()
        end_session()
        connection.close_pool()
        failover.check_timeline()
        assert [pause.action for pause in Pause.objects.all()] == expected


def test_a_session_that_was_opened_read_only_is_not_kept(worker, provider):
    provider.script = ["hold"]
    one_step("charge_blindly")
    task, child = engine.start("flow", {"url": provider.url}), worker("--concurrency", 1)
    until(lambda: provider.requests)
    with psycopg.connect(**libpq_parameters(), autocommit=True) as direct:
        direct.execute("ALTER DATABASE agentflow SET default_transaction_read_only = on")
        try:
            connection.close()
            direct.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'agentflow' AND pid <> pg_backend_pid()"
            )
            provider.release.set()
            until(lambda: "to record a step: cannot execute" in child.output)
            assert Task.objects.get().status == "running"
            connection.close()
        finally:
            direct.execute("ALTER DATABASE agentflow RESET default_transaction_read_only")
            connection.close()
            connection.close_pool()
    assert reaches(task, "completed").effects.get().attempts == 1
    reaches(engine.start("flow", {"url": provider.url}), "completed")
