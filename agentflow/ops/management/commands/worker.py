import logging
import os
import socket
import warnings
from typing import Any

from billiard.util import get_logger
from celery import signals
from celery.concurrency import get_implementation
from celery.exceptions import CPendingDeprecationWarning, SecurityWarning
from django.core.management.base import CommandParser

from agentflow.engine.state.waking import celery_app, queue_of
from agentflow.machine.actions.registration import registry
from agentflow.ops import command
from agentflow.ops.broker import NOT_INSTALLED, lacks_broker
from agentflow.ops.worker_options import PROCESSES, THREADS, add_worker_options


def _log_like_the_rest(**_: Any) -> None:
    """With this connected, Celery leaves logging alone. The pool's own logger would keep to itself."""
    get_logger().propagate = True


class Command(command.Command):
    help = "Run a worker. SIGTERM lets the steps in flight finish."

    def add_arguments(self, parser: CommandParser) -> None:
        add_worker_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if lacks_broker():
            raise command.CannotRun(NOT_INSTALLED)
        queues = [name.strip() for name in (options["queues"] or "").split(",") if name.strip()]
        app, pool = celery_app(), options["pool"] or "prefork"
        known = {queue_of(action) for action in ("", *registry)}
        if unknown := next((name for name in queues if name not in {*known, *app.amqp.queues}), None):
            raise command.CannotRun(
                f"No action is on the queue {unknown}. The queues are {', '.join(sorted(known))}."
            )
        signals.setup_logging.connect(_log_like_the_rest)
        os.environ["CELERY_SKIP_CHECKS"] = "1"
        # Its worry is pickle, and this worker accepts only JSON.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
        worker = app.Worker(
            pool_cls=get_implementation(pool),
            concurrency=options["concurrency"] or (THREADS if pool == "threads" else PROCESSES),
            queues=queues,
            # Celery tells workers apart by this, and one machine may run several.
            hostname=f"agentflow-{os.getpid()}@{socket.gethostname()}",
            quiet=True,
            redirect_stdouts=False,
            loglevel=logging.getLogger().level,
            without_mingle=True,
            without_gossip=True,
            # Flower shows a worker as online by these.
            without_heartbeat=not app.conf.worker_enable_remote_control,
        )
        worker.start()
        raise SystemExit(worker.exitcode)
