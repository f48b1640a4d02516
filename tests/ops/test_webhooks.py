import base64
import json
from importlib import import_module
from uuid import uuid4

import pytest
from django.db import connection, transaction
from django.db.models.functions import Now
from standardwebhooks import Webhook as Receiver

from agentflow import action, engine, outbox
from agentflow.ops import doctor
from agentflow.records.models import Message
from tests.support.inline import deliver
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
    deliver()
    kinds = sorted(news["type"] for news in heard())
    assert kinds == [
        *["approval.closed"] * 3,
        *["approval.requested"] * 3,
        "task.completed",
        "task.failed",
        "task.in_doubt",
    ]
    assert {"id": str(request.pk), "digest": request.digest}.items() <= heard()[0]["data"].items()
    assert not Message.objects.filter(channel="webhook").exists()


def test_a_real_worker_tries_again_with_the_same_id(heard, endpoint, worker):
    endpoint.answers(500)
    publish("INIT | task_received | | | @completed")
    engine.start("flow", {})
    worker(webhook_url=endpoint.url, webhook_secret=SECRET)
    until(lambda: not Message.objects.filter(channel="webhook").exists())
    assert [news["type"] for news in heard()] == ["task.completed"] * 2
    assert len({sent.headers["webhook-id"] for sent in endpoint.received}) == 1


def test_one_that_is_given_up_shows_on_the_dashboard(heard, endpoint, client, cast):
    endpoint.answers(500)
    publish("INIT | task_received | | | @completed")
    engine.start("flow", {})
    Message.objects.filter(channel="webhook").update(created_at=Now() - outbox.GIVE_UP_AFTER)
    assert (deliver(), Message.objects.filter(channel="webhook").get().due_at) == (0, None)
    client.force_login(cast.operator)
    assert "It answered 500" in client.get("/dashboard/").text


def two_tasks():
    publish("INIT | task_received | | | @completed")
    return [engine.start("flow", {}) for _ in range(2)]


def test_retry_after_holds_every_message_back(heard, endpoint):
    endpoint.answers(429, Retry_After="3600")
    two_tasks()
    assert (deliver(), deliver(), len(endpoint.received)) == (0, 0, 1)


def test_a_410_stops_delivery_until_the_address_changes(heard, endpoint, settings):
    endpoint.answers(410)
    for _ in range(2):
        two_tasks()
        deliver()
    assert (len(endpoint.received), "410" in " ".join(doctor.webhooks())) == (1, True)
    settings.AGENTFLOW_WEBHOOK_URL += "/new"
    two_tasks()
    assert deliver() == 2


def test_while_a_secret_is_rotated_both_verify(heard, endpoint, settings):
    new = "whsec_" + base64.b64encode(bytes(32)).decode()
    settings.AGENTFLOW_WEBHOOK_SECRET = f"{new},{SECRET}"
    two_tasks()
    deliver()
    assert [Receiver(new).verify(sent.raw, dict(sent.headers)) for sent in endpoint.received] == heard() != []


def test_a_webhook_that_the_first_release_queued_keeps_its_id_and_body(database):
    copy = import_module("agentflow.records.migrations.0006_queues_limits_and_outbox").COPY_WEBHOOKS
    old_id, body = uuid4(), {"type": "task.failed", "data": {"reason": "10 €"}}
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(
            "CREATE TEMPORARY TABLE agentflow_webhook ON COMMIT DROP AS "
            "SELECT %s::uuid id, %s::text body, now() created_at, now() due_at, 2 attempts, 'HTTP 500' error",
            [old_id, json.dumps(body)],
        )
        cursor.execute(copy)
    copied = Message.objects.get()
    assert (copied.key, copied.detail, copied.attempts) == (old_id.hex, body, 2)
    assert list(outbox.due_backlogs()) == [("webhook", None, "event")]
