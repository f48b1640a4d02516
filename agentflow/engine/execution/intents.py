"""An intent that was sent to the database must be either made or taken back, even if the reply is lost."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar

from django.db import transaction

from agentflow.engine.effects.attempt import Attempt
from agentflow.engine.execution.faults import Point, reach
from agentflow.engine.execution.finish_attempt import withdraw
from agentflow.engine.execution.runner import Runner
from agentflow.engine.execution.start_attempt import next_attempt
from agentflow.engine.state.locking import lock_first
from agentflow.engine.state.update import TaskUpdate
from agentflow.records.models import Task
from agentflow.records.outages import end_session, is_outage

PAUSE_SECONDS = 0.5

logger = logging.getLogger(__name__)

T = TypeVar("T")
# An attempt whose intent has committed, and the task as that commit left it.
Turn = tuple[TaskUpdate, Attempt]


class Intents:
    """Around a block that commits intents. If it loses the database, they are withdrawn."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self._unmade = runner, list[Attempt]()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if is_outage(error):
            self.withdraw()

    def next(self, update: TaskUpdate) -> Turn | None:
        attempt = next_attempt(update, self.runner)
        if attempt is None:
            return None
        self._unmade.append(attempt)
        self.runner.intends(attempt)
        reach(Point.BEFORE_INTENT, attempt)
        return update, attempt

    def withdraw(self, but: Turn | None = None) -> None:
        """If such an intent did commit, it must not be left looking like an attempt that may have run."""
        for attempt in self._unmade:
            if not (but and attempt is but[1]):
                self.retry_under_lock(attempt, partial(withdraw, token=attempt.token))

    def retry_under_lock(self, attempt: Attempt, record: Callable[[TaskUpdate], T]) -> T | None:
        """What an attempt did is worth waiting out a database restart for."""
        while True:
            try:
                self.runner.connect()
                with transaction.atomic():
                    # After a failover, the database may never have heard of the task.
                    update = lock_first(Task.objects.filter(pk=attempt.task_id))
                    return record(update) if update else None
            except Exception as error:
                if not is_outage(error):
                    raise
                logger.warning("Waiting for the database, to record a step: %s", error)
            end_session()
            time.sleep(PAUSE_SECONDS)
