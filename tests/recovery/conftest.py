import pytest


@pytest.fixture(autouse=True)
def _on_a_real_database(database, provider_actions):
    pass
