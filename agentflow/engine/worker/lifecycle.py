"""What a Celery worker does for us as it starts and stops. None of it needs the database."""

import atexit
import logging
import multiprocessing
import os
import secrets
import signal
import tempfile
from multiprocessing.process import AuthenticationString  # type: ignore[attr-defined]
from multiprocessing.reduction import ForkingPickler
from typing import Any

import billiard
from celery import signals
from celery.concurrency.prefork import TaskPool
from django.db import connection

from agentflow.engine.state.waking import queue_of
from agentflow.engine.worker.job_files import STOPPED, STOPPING, ThisWorker, this_worker
from agentflow.engine.worker.jobs import JOB_SECONDS, LONGEST_TIMEOUT, after_fork, work
from agentflow.engine.worker.sweeper_process import run_sweeper
from agentflow.machine.actions.registration import registry

# For the sweeper's last writes, and for a mail that is on its way.
STOP_SECONDS = 8

logger = logging.getLogger(__name__)

_sweepers: list[Any] = []

os.register_at_fork(after_in_child=after_fork)


@signals.celeryd_init.connect
def serve_every_queue(instance: Any, options: dict[str, Any], **_: Any) -> None:
    if not options.get("queues"):
        queues = instance.app.amqp.queues
        for name in sorted({queue_of(action) for action in ("", *registry)}):
            queues.select_add(queues.get(name) or name)


@signals.celeryd_after_setup.connect
def start_sweeper(instance: Any, **_: Any) -> None:
    consumed = instance.app.amqp.queues.consume_from
    if not (queues := sorted({queue_of(action) for action in ("", *registry)}.intersection(consumed))):
        return
    worker = ThisWorker(
        # Not from the database, which may be down, and whose sequences go back in a restore.
        id=secrets.randbits(52),
        pid=os.getpid(),
        folder=tempfile.mkdtemp(prefix="agentflow-worker-"),
        concurrency=instance.max_concurrency or instance.concurrency,
        queues=queues,
        served=[action for action in sorted(registry) if queue_of(action) in queues],
        is_prefork=issubclass(instance.pool_cls, TaskPool),
    )
    worker.announce()
    if instance.time_limit or instance.soft_time_limit:
        # Those are for a host project's own jobs. Each attempt has its own, and ours must not end a commit.
        longest = max(min(action.timeout, LONGEST_TIMEOUT) for action in registry.values())
        work.time_limit = work.soft_time_limit = int(longest + JOB_SECONDS + 600)
    # A forked process must not share these sockets.
    connection.close()
    connection.close_pool()  # type: ignore[attr-defined]
    _start(billiard.get_context())
    instance.timer.call_repeatedly(1.0, _replace_dead_sweeper)
    atexit.register(stop_sweeper)


@signals.worker_process_init.connect
def prepare_process(**_: Any) -> None:
    if (worker := this_worker()) and worker.is_prefork:
        # So that the processes which an action starts can be found and killed with it.
        os.setpgid(0, 0)
        # A daemonic process may not use multiprocessing.
        multiprocessing.current_process().daemon = False
        # Nor could it spawn, because Celery's fork of multiprocessing has given it a key of its own class.
        key = multiprocessing.current_process().authkey
        ForkingPickler.register(type(key), lambda key: AuthenticationString(key).__reduce__())


@signals.worker_shutting_down.connect
def begin_no_more(**_: Any) -> None:
    if worker := this_worker():
        worker.mark(STOPPING)


@signals.worker_shutdown.connect
def stop_sweeper(**_: Any) -> None:
    if _sweepers and (worker := this_worker()) and worker.pid == os.getpid():
        worker.mark(STOPPED)
        (sweeper := _sweepers.pop()).join(STOP_SECONDS)
        if sweeper.is_alive():
            os.kill(sweeper.pid, signal.SIGKILL)


def _start(context: Any) -> None:
    _sweepers[:] = [context.Process(target=run_sweeper, name="agentflow-sweeper")]
    _sweepers[0].start()


def _replace_dead_sweeper() -> None:
    if _sweepers and not _sweepers[0].is_alive():
        logger.error("The sweeper has died, and is being started again.")
        # Not forked this time, since this process may now have threads and connections in use.
        _start(billiard.get_context("spawn"))
