"""Where the engine meets Celery: a runner in each worker process, and the job that wakes it.

Steps run on the runner's threads and not inside the job, so that they go on while the broker is down
and their timeouts hold on every Celery pool.
"""

import time
from typing import Any
from uuid import UUID

from celery import shared_task, signals
from django.conf import settings
from django.db import connections

from agentflow.engine.runner import DEFAULT_CONCURRENCY, Runner
from agentflow.engine.waking import JOB

# Python runs one thread at a time, so Celery's bookkeeping would hold up the claim of an expected task.
STAND_ASIDE_SECONDS = 0.006

_running: list[Runner] = []


# Acknowledged late, or the work would wait for that.
@shared_task(name=JOB, ignore_result=True, acks_late=True)
def wake(expected: str | None = None) -> None:
    for runner in _running:
        runner.wake(UUID(expected) if expected else None)
    if expected:
        time.sleep(STAND_ASIDE_SECONDS)


@signals.worker_process_init.connect
def start_runner(**_: Any) -> None:
    if not _running:
        # On this thread, a prefork worker would close each pool around each job, under the runner's threads.
        for database in connections.all():
            if close_pool := getattr(database, "close_pool", None):
                # Once, or it would share its parent's sockets with the other children.
                database.close()
                close_pool()
                vars(database)["close_pool"] = lambda: None
        _running.append(Runner(getattr(settings, "AGENTFLOW_CONCURRENCY", DEFAULT_CONCURRENCY)))


@signals.celeryd_after_setup.connect
def start_runner_unless_forking(instance: Any, **_: Any) -> None:
    if "prefork" not in instance.pool_cls.__module__:
        start_runner()


@signals.worker_shutting_down.connect
def begin_no_more(**_: Any) -> None:
    for runner in _running:
        runner.begin_no_more()


@signals.worker_process_shutdown.connect
@signals.worker_shutdown.connect
def stop_runner(**_: Any) -> None:
    while _running:
        _running.pop().stop()
