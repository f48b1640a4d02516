"""Sending the Celery job that says that work is due. If it is lost, the work waits for the next sweep."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from celery import Celery, current_app
from django.conf import settings
from django.utils.module_loading import import_string

from agentflow.machine.actions.registration import registry

JOB = "agentflow.work"
# A process sends at most one job to a queue in this time. A job takes all that is due, so a burst needs few.
REST_SECONDS = 0.1
# If it is asked for this many jobs during that time, it rests for longer.
BURST, BURST_SECONDS = 5, 1.0
# A job may arrive before the commit that it is for, so it looks again after each of these pauses.
LOOK_AGAIN_SECONDS = (0.001, 0.004, 0.015)

# Set where there is no need to ask the broker: in the sweeper, and in a job between two claims.
instead: ContextVar[Callable[[], None] | None] = ContextVar("instead", default=None)

logger = logging.getLogger(__name__)


def wake_workers(action: str = "") -> None:
    if wake := instead.get():
        wake()
    elif getattr(settings, "AGENTFLOW_WAKE_WORKERS", True):
        _sender(os.getpid()).want(queue_of(action))


def wake_workers_early(action: str) -> Callable[[], None]:
    """Just before a commit, so that the broker's time overlaps it. Call the result after the commit."""
    sent_at = time.monotonic()
    wake_workers(action)

    def again_if_slow() -> None:
        if time.monotonic() - sent_at > sum(LOOK_AGAIN_SECONDS):
            wake_workers(action)

    return again_if_slow


def celery_app() -> Celery:
    path = getattr(settings, "AGENTFLOW_CELERY_APP", None)
    app: Celery = import_string(path) if path else current_app
    return app


def queue_of(action: str) -> str:
    """Without a queue of its own, an action is on the one to which the Celery app routes our job."""
    return (action in registry and registry[action].queue) or _default_queue(celery_app())


@cache
def _default_queue(app: Celery) -> str:
    route = app.amqp.router.route({}, JOB)
    bound = (queue for queue in app.amqp.queues.values() if queue.routing_key == route.get("routing_key"))
    return str((route.get("queue") or next(bound, app.amqp.default_queue)).name)


@contextmanager
def job_sender() -> Iterator[Callable[[str], object]]:
    """Yields a function that sends one job to a queue. Nothing is retried."""
    app = celery_app()
    with app.connection_for_write(transport_options={"max_retries": 0}) as broker:
        producer = broker.Producer()

        def send(name: str) -> None:
            queue = app.amqp.queues[name]
            # In full, or a host project's route for the job would override an action's own queue.
            route: dict[str, Any] = {
                "queue": queue,
                "exchange": queue.exchange.name,
                "routing_key": queue.routing_key,
            }
            app.send_task(JOB, producer=producer, retry=False, ignore_result=True, **route)

        yield send


class _Sender:
    """Sends from a thread of its own, so that a slow or dead broker never holds up a caller."""

    def __init__(self) -> None:
        self._queues, self._is_wanted, self._asked = set[str](), threading.Event(), 0
        threading.Thread(target=self._run, name="agentflow-sender", daemon=True).start()

    def want(self, queue: str) -> None:
        self._queues.add(queue)
        self._asked += 1
        self._is_wanted.set()

    def _run(self) -> None:
        is_failing = False
        while self._is_wanted.wait():
            try:
                with job_sender() as send:
                    while self._is_wanted.wait():
                        self._is_wanted.clear()
                        self._asked = 0
                        for queue in self._queues.copy():
                            self._queues.remove(queue)
                            send(queue)
                        is_failing = False
                        time.sleep(REST_SECONDS)
                        # In a burst, jobs are running already, and sweepers send as many more as are of use.
                        time.sleep(BURST_SECONDS * (self._asked >= BURST))
            except Exception as error:
                if not is_failing:
                    logger.warning("The broker takes no jobs, so work waits until it does: %s", error)
                is_failing = True
                time.sleep(REST_SECONDS)


# By process id, because a thread does not survive a fork.
_senders: dict[int, _Sender] = {}
_creating = threading.Lock()


def _sender(pid: int) -> _Sender:
    with _creating:
        return _senders.get(pid) or _senders.setdefault(pid, _Sender())
