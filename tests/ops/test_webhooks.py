import base64

import pytest
from standardwebhooks import Webhook as Receiver

from agentflow import action, engine
from agentflow.ops import webhooks
from agentflow.records.models import Webhook
from tests.support.processes import until
from tests.support.tables import publish

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
ROWS = "INIT | task_received | | | GATE\nGATE | approve | | pay | @completed\nGATE | reject | | | @failed"


@pytest.fixture
def heard(database, endpoint, settings):
    settings.AGENTFLOW_WEBHOOK_URL, settings.AGENTFLOW_WEBHOOK_SECRET = endpoint.url, SECRET
    return lambda: [Receiver(SECRET).verify(sent.raw, dict(sent.headers)) for sent in endpoint.received]


def test_each_kind_of_news_is_signed_as_the_standard_says(flows, heard):
    @action()
    def pay(step):
        pass

    publish(ROWS)
    paid = flows.start("flow", {"note": "ñ"})
    request = paid.approval
    paid.decide("approve")
    flows.start("flow").decide("reject", comment="no")
    flows.crash_at("after_call")
    flows.start("flow").decide("approve")
    flows.advance(60)
    webhooks.deliver()
    kinds = sorted(news["type"] for news in heard())
    assert kinds == [
        *["approval.closed"] * 3,
        *["approval.requested"] * 3,
        "task.completed",
        "task.failed",
        "task.in_doubt",
    ]
    assert {"id": str(request.pk), "digest": request.digest}.items() <= heard()[0]["data"].items()
    assert not Webhook.objects.exists()


def test_a_real_worker_tries_again_with_the_same_id(heard, endpoint, worker):
    endpoint.answers(500)
    publish("INIT | task_received | | | @completed")
    engine.start("flow", {})
    worker(webhook_url=endpoint.url, webhook_secret=SECRET)
    until(lambda: not Webhook.objects.exists())
    assert [news["type"] for news in heard()] == ["task.completed"] * 2
    assert len({sent.headers["webhook-id"] for sent in endpoint.received}) == 1


def test_one_that_is_given_up_shows_on_the_dashboard(heard, endpoint, client, cast):
    endpoint.answers(410)
    publish("INIT | task_received | | | @completed")
    engine.start("flow", {})
    Webhook.objects.update(attempts=len(webhooks.WAITS))
    assert (webhooks.deliver(), Webhook.objects.get().due_at) == (0, None)
    client.force_login(cast.operator)
    assert "It answered 410" in client.get("/dashboard/").text
