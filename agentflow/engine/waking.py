"""Telling workers that there is work. A wake-up that is lost costs only the time until the next sweep."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import UUID, uuid4

from celery import Celery, current_app
from django.conf import settings
from django.utils.module_loading import import_string

JOB = "agentflow.wake"
# After a wake-up, the next waits this long. One drains all the work that is due, so a burst needs few.
REST_SECONDS = 0.1

# Workers that need no broker to hear of it.
in_this_process: list[Callable[[], None]] = []

logger = logging.getLogger(__name__)


def wake_workers() -> None:
    for wake in in_this_process:
        wake()
    if publisher := _publisher():
        publisher.expected = None  # A notice that has not gone yet would stand for its own task alone.
        publisher.wanted.set()


def give_notice(task_id: UUID) -> None:
    """The caller has this task locked, and is about to commit it as due. The broker's time overlaps that."""
    # In a burst, workers are at work already.
    if (publisher := _publisher()) and publisher.is_idle:
        publisher.expected = task_id
        publisher.wanted.set()


def celery_app() -> Celery:
    path = getattr(settings, "AGENTFLOW_CELERY_APP", None)
    app: Celery = import_string(path) if path else current_app
    return app


@contextmanager
def line_to_broker() -> Iterator[Callable[[UUID | None], None]]:
    """Yields what sends one wake-up, which may name a task to expect. Nothing is retried."""
    app = celery_app()
    route = app.amqp.router.route({}, JOB)
    if route.get("exchange") and route.get("routing_key"):
        options = {"exchange": route["exchange"], "routing_key": route["routing_key"]}
    else:
        queue = route.get("queue") or app.amqp.default_queue
        options = {"routing_key": queue.name, "declare": [queue]}
    options["serializer"] = app.conf.task_serializer
    # With `use_notify`, pgmq's transport would make its trigger again, and race the workers for it.
    with app.connection_for_write(transport_options={"max_retries": 0, "use_notify": False}) as broker:
        producer = broker.Producer()

        def send(expected: UUID | None) -> None:
            # Celery's message protocol. `send_task` takes half as long again, and holds up the caller.
            body: tuple[object, ...] = ([expected and str(expected)], {}, {})
            producer.publish(body, headers={"lang": "py", "task": JOB, "id": str(uuid4())}, **options)

        yield send


class _Publisher:
    """Publishes from a thread of its own, so that a slow or dead broker never holds up a caller."""

    def __init__(self) -> None:
        self.wanted, self.closing, self.rested_at = threading.Event(), False, 0.0
        self.expected: UUID | None = None
        self.thread = threading.Thread(target=self.run, name="agentflow-waker", daemon=True)
        self.thread.start()
        atexit.register(self.close)

    @property
    def is_idle(self) -> bool:
        return not self.wanted.is_set() and self.rested_at <= time.monotonic()

    def run(self) -> None:
        failing, wake_ups = False, self._wake_ups()
        for first in wake_ups:
            try:
                with line_to_broker() as send:
                    send(first)
                    failing = False
                    for expected in wake_ups:
                        send(expected)
            except Exception as error:
                if not failing and not self.closing:
                    logger.warning("The broker takes no wake-ups, so work waits for the sweep: %s", error)
                failing = True

    def _wake_ups(self) -> Iterator[UUID | None]:
        """Any number of requests since the last wake-up come to one."""
        while not self.closing:
            self.wanted.wait()
            self.wanted.clear()
            if self.closing:
                return
            self.rested_at = time.monotonic() + REST_SECONDS
            expected, self.expected = self.expected, None
            yield expected
            time.sleep(max(self.rested_at - time.monotonic(), 0))

    def close(self) -> None:
        self.closing = True
        self.wanted.set()
        self.thread.join(1)


# By process id, because a thread does not survive a fork.
_publishers: dict[int, _Publisher] = {}
_creating = threading.Lock()


def _publisher() -> _Publisher | None:
    if not getattr(settings, "AGENTFLOW_WAKE_WORKERS", True):
        return None
    with _creating:
        if os.getpid() not in _publishers:
            _publishers[os.getpid()] = _Publisher()
    return _publishers[os.getpid()]
