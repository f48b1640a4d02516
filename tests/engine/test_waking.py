import pytest
from celery import Celery
from django.db import transaction
from kombu import Exchange, Queue

from agentflow import action, engine
from agentflow.engine.state import waking
from agentflow.records.models import Task
from tests.support.tables import one_step


@pytest.mark.parametrize(
    ("route", "arrives_in"),
    [(None, "celery"), ({"queue": "flows"}, "flows"), ({"exchange": "shop", "routing_key": "wake"}, "flows")],
)
def test_a_job_follows_the_projects_own_route_unless_its_action_names_a_queue(monkeypatch, route, arrives_in):
    action(queue="bank")(lambda step: None)
    flows = Queue("flows", Exchange("shop"), "wake")
    app = Celery(broker="memory://", set_as_current=False)
    app.conf.update(task_queues=[Queue("celery"), flows], task_routes=route and {waking.JOB: route})
    monkeypatch.setattr(waking, "celery_app", lambda: app)
    with app.connection_for_read() as broker, waking.job_sender() as send:
        for name, queue in {"": arrives_in, "<lambda>": "bank"}.items():
            send(waking.queue_of(name))
            assert app.amqp.queues[queue](broker).get(no_ack=True).headers["task"] == waking.JOB


def test_a_job_is_asked_for_before_a_commands_own_commit_and_after_a_callers():
    @action(emits="done")
    def call(step):
        pass

    one_step("call")
    seen = []
    token = waking.instead.set(lambda: seen.append(Task.objects.count()))
    engine.start("flow", {})
    with transaction.atomic():
        engine.start("flow", {})
        assert 2 not in seen
    waking.instead.reset(token)
    assert (seen[0], seen[-1]) == (0, 2)
