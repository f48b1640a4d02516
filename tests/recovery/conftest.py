from functools import partial

import pytest

from tests.support.provider import load_actions


@pytest.fixture(autouse=True)
def _on_a_real_database(database, provider_actions):
    pass


@pytest.fixture
def bad_worker(worker):
    """Starts a worker that also has the actions which misbehave."""
    load_actions("bad_actions")
    return partial(worker, actions="tests.support.bad_actions")
