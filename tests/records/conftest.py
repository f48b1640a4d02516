import pytest

from agentflow import engine
from tests.support.inline import answer, run
from tests.support.tables import publish_report


@pytest.fixture
def task(cast):
    """A report that has been approved, so that every table has a row."""
    publish_report()
    task = run(engine.start("report", {"recipients": ["a@example.com"]}, thread_id="t1"))
    answer(task, cast.approver)
    task.refresh_from_db()
    return task
