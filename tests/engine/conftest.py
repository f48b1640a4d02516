import pytest


@pytest.fixture(autouse=True)
def _database(database):
    pass
