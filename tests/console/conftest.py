import pytest

from agentflow import NotPerformed
from tests.support.tables import publish_report


@pytest.fixture
def operator(cast, client):
    client.force_login(cast.operator)
    return client


@pytest.fixture
def report(flows, cast):
    """report(thread_id, *answers) is an approved report whose send gave those answers."""
    publish_report()

    def start(thread_id, *answers):
        flows.stub("send_report", *answers or [NotPerformed("down")])
        thread = flows.start("report", {"recipients": ["a@example.com"]}, thread_id=thread_id, by=cast.agent)
        thread.decide("approve", by=cast.approver)
        return thread

    return start
