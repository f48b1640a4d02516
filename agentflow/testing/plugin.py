"""The pytest fixture `flows`, on a private PostgreSQL that lasts for the test run."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import django
import pytest
from django.conf import settings
from django.test import override_settings

from agentflow.testing import isolation

if TYPE_CHECKING:
    from agentflow.testing.flows import Flows

_OWN_HOME = pytest.StashKey[str]()


def pytest_configure(config: pytest.Config) -> None:
    """Sets Django up before test modules import actions, unless the project has settings of its own."""
    config.addinivalue_line(
        "markers", f"{isolation.MARK}: the test may use the real mail server, model and network"
    )
    if settings.configured or os.environ.get("DJANGO_SETTINGS_MODULE"):
        return
    home = config.stash[_OWN_HOME] = tempfile.mkdtemp(prefix="agentflow-test-")
    config.add_cleanup(lambda: shutil.rmtree(home, ignore_errors=True))
    # Whatever the shell has set, a test never reaches a real database.
    os.environ.update(
        DJANGO_SETTINGS_MODULE="agentflow.settings", AGENTFLOW_HOME=home, AGENTFLOW_DATABASE_URL=""
    )
    # The project's own actions alone, so that none clashes with an example's name.
    os.environ.setdefault("AGENTFLOW_ACTIONS", "agentflow")
    django.setup()


@pytest.fixture(scope="session", autouse=True)
def _agentflow_real_settings() -> dict[str, Any]:
    return isolation.blank_settings()


@pytest.fixture(autouse=True)
def _agentflow_outside(
    request: pytest.FixtureRequest, _agentflow_real_settings: dict[str, Any]
) -> Iterator[None]:
    is_open = request.node.get_closest_marker(isolation.MARK)
    with override_settings(**_agentflow_real_settings) if is_open else nullcontext():
        yield


@pytest.fixture(scope="session")
def agentflow_database(request: pytest.FixtureRequest) -> Iterator[None]:
    from agentflow.ops.postgres import throwaway

    # pytest-django, if it is installed, guards any database but its own.
    guarded = request.config.pluginmanager.hasplugin("django")
    with (
        request.getfixturevalue("django_db_blocker").unblock() if guarded else nullcontext(),
        throwaway(settings.AGENTFLOW_HOME),
    ):
        yield


@pytest.fixture
def flows(request: pytest.FixtureRequest) -> Iterator["Flows"]:
    from agentflow.testing.flows import Flows

    # With settings of its own, a project has pytest-django's test database.
    request.getfixturevalue("agentflow_database" if _OWN_HOME in request.config.stash else "db")
    is_open = request.node.get_closest_marker(isolation.MARK)
    with nullcontext() if is_open else isolation.only_this_machine(), Flows() as running:
        yield running
