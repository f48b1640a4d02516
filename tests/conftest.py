import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from agentflow.machine.actions import registry
from agentflow.ops.postgres import Postgres

pytest_plugins = ["tests.support.cast", "tests.support.processes", "tests.support.provider"]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def postgres(django_db_blocker):
    server = Postgres(settings.AGENTFLOW_HOME, fsync="off")
    try:
        server.start()
        with django_db_blocker.unblock():
            call_command("migrate", verbosity=0)
        yield server
    finally:
        connection.close()
        connection.close_pool()
        server.stop()


@pytest.fixture(scope="session")
def django_db_setup():
    pytest.fail("Use the `database` fixture. pytest-django's own would switch to a second database.")


@pytest.fixture
def database(postgres, django_db_blocker):
    """Real commits, as workers in other processes need. The triggers are on for the whole test."""
    with django_db_blocker.unblock():
        yield
        empty_database()


def empty_database():
    connection.close()
    tables = connection.introspection.django_table_names()
    with connection.cursor() as cursor:
        deletes = "".join(f"DELETE FROM {table};" for table in tables)
        cursor.execute(f"BEGIN; SET LOCAL session_replication_role = replica; {deletes} COMMIT")


@pytest.fixture(autouse=True)
def _own_actions():
    """An action that a test defines is gone after it."""
    before = dict(registry)
    yield
    registry.clear()
    registry.update(before)
