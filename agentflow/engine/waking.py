"""Telling workers that there is work. A wake-up that is lost costs only the time until the next sweep."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from celery import Celery, current_app
from django.conf import settings
from django.utils.module_loading import import_string

JOB = "agentflow.wake"
# After a wake-up, the next waits this long. One drains all the work that is due, so a burst needs few.
REST_SECONDS = 0.05

# Workers that need no broker to hear of it.
in_this_process: list[Callable[[], None]] = []

logger = logging.getLogger(__name__)


def celery_app() -> Celery:
    path = getattr(settings, "AGENTFLOW_CELERY_APP", None)
    app: Celery = import_string(path) if path else current_app
    return app


@contextmanager
def line_to_broker() -> Iterator[Callable[[], object]]:
    """Yields what sends one wake-up. Nothing is retried."""
    app = celery_app()
    # With `use_notify`, pgmq's transport would make its trigger again, and race the workers for it.
    with app.connection_for_write(transport_options={"max_retries": 0, "use_notify": False}) as broker:
        yield partial(app.send_task, JOB, connection=broker, retry=False, ignore_result=True)


class _Publisher:
    """Publishes from a thread of its own, so that a slow or dead broker never holds up a caller."""

    def __init__(self) -> None:
        self.wanted, self.closing, self.rested_at = threading.Event(), False, 0.0
        self.thread = threading.Thread(target=self.run, name="agentflow-waker", daemon=True)
        self.thread.start()
        atexit.register(self.close)

    def run(self) -> None:
        failing = False
        while self._next_wanted():
            try:
                with line_to_broker() as send_wake_up:
                    send_wake_up()
                    failing = False
                    while self._next_wanted():
                        send_wake_up()
            except Exception as error:
                if not failing and not self.closing:
                    logger.warning("The broker takes no wake-ups, so work waits for the sweep: %s", error)
                failing = True

    def _next_wanted(self) -> bool:
        """Any number of requests since the last wake-up come to one."""
        if not self.closing:
            time.sleep(max(self.rested_at - time.monotonic(), 0))
            self.wanted.wait()
            self.wanted.clear()
            self.rested_at = time.monotonic() + REST_SECONDS
        return not self.closing

    def close(self) -> None:
        self.closing = True
        self.wanted.set()
        self.thread.join(1)


# By process id, because a thread does not survive a fork.
_publishers: dict[int, _Publisher] = {}
_creating = threading.Lock()


def wake_workers() -> None:
    for wake in in_this_process:
        wake()
    if not getattr(settings, "AGENTFLOW_WAKE_WORKERS", True):
        return
    with _creating:
        if os.getpid() not in _publishers:
            _publishers[os.getpid()] = _Publisher()
    _publishers[os.getpid()].wanted.set()
