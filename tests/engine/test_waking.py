from contextlib import closing
from uuid import uuid4

import pytest
from celery import Celery
from django.db import connection, connections
from kombu import Exchange, Queue

from agentflow.engine import waking
from agentflow.engine.surviving import survive


@pytest.mark.parametrize(
    ("route", "arrives_in"),
    [(None, "celery"), ({"queue": "flows"}, "flows"), ({"exchange": "shop", "routing_key": "wake"}, "flows")],
)
def test_a_wake_up_follows_the_projects_own_route(monkeypatch, route, arrives_in):
    flows, task_id = Queue("flows", Exchange("shop"), "wake"), uuid4()
    app = Celery(broker="memory://", set_as_current=False)
    app.conf.update(task_queues=[Queue("celery"), flows], task_routes=route and {waking.JOB: route})
    monkeypatch.setattr(waking, "celery_app", lambda: app)
    with app.connection_for_read() as broker:
        flows(broker).declare()
        with waking.line_to_broker() as send:
            send(task_id)
        assert app.amqp.queues[arrives_in](broker).get(no_ack=True).payload[0] == [str(task_id)]


def test_a_thread_keeps_no_connection_to_any_database_between_tasks(monkeypatch):
    monkeypatch.setitem(connections.settings, "other", connection.settings_dict | {"OPTIONS": {}})
    with closing(other := connections["other"]):
        assert survive(other.ensure_connection)
        assert other.connection is None
    del connections["other"]
