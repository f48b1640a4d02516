import logging
import os
import warnings
from typing import Any

from celery.exceptions import SecurityWarning
from django.conf import settings
from django.core.management.base import CommandParser

from agentflow.engine.runner import DEFAULT_CONCURRENCY
from agentflow.engine.waking import celery_app
from agentflow.ops import command
from agentflow.ops.broker import NOT_INSTALLED, lacks_broker


class Command(command.Command):
    help = "Run a worker. SIGTERM lets the steps in flight finish."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--concurrency", type=command.positive, default=DEFAULT_CONCURRENCY, help="actions run at once"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if lacks_broker():
            raise command.CannotRun(NOT_INSTALLED)
        settings.AGENTFLOW_CONCURRENCY = options["concurrency"]
        os.environ["CELERY_SKIP_CHECKS"] = "1"
        # Its worry is pickle, and this worker accepts only JSON.
        warnings.filterwarnings("ignore", category=SecurityWarning)
        # Jobs only wake the runner's threads, so one at a time is plenty.
        worker = celery_app().Worker(
            pool="solo",
            quiet=True,
            redirect_stdouts=False,
            loglevel=logging.getLogger().level,
            without_mingle=True,
            without_gossip=True,
            without_heartbeat=True,
        )
        worker.start()
        raise SystemExit(worker.exitcode)
