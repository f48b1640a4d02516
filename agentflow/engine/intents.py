"""An intent that was sent to the database must be either made or taken back, even if the reply is lost."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar

from django.db import InterfaceError, OperationalError, transaction

from agentflow.engine.attempt import Attempt
from agentflow.engine.beginning import next_attempt
from agentflow.engine.change import Change, lock_first
from agentflow.engine.concluding import withdraw
from agentflow.engine.faults import Point, reach
from agentflow.engine.pools import let_go_of_connection
from agentflow.records.models import Task

# The pause between tries doubles from the one to the other.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.005, 0.5

logger = logging.getLogger(__name__)

T = TypeVar("T")
# An attempt whose intent has committed, and the task as that commit left it.
Turn = tuple[Change, Attempt]


class Intents:
    """Around a block that commits intents. If it loses the database, they are withdrawn."""

    def __init__(self, worker_id: int) -> None:
        self.worker_id = worker_id
        self._unmade: list[Attempt] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OperationalError | InterfaceError):
            self.withdraw()

    def next(self, change: Change) -> Turn | None:
        attempt = next_attempt(change, self.worker_id)
        if attempt is None:
            return None
        self._unmade.append(attempt)
        reach(Point.BEFORE_INTENT, attempt)
        return change, attempt

    def withdraw(self, but: Turn | None = None) -> None:
        """If such an intent did commit, it must not be left looking like an attempt that may have run."""
        for attempt in self._unmade:
            if not (but and attempt is but[1]):
                patiently(attempt, partial(_take_back, attempt))


def _take_back(attempt: Attempt, change: Change) -> None:
    withdraw(change, attempt)
    change.commit()


def patiently(attempt: Attempt, record: Callable[[Change], T]) -> T:
    """Under its task's lock. What an attempt did is worth waiting out a database restart for."""
    pause = FIRST_PAUSE_SECONDS
    while True:
        try:
            with transaction.atomic():
                # To queue for the lock would tie up one of the engine's few connections.
                if change := lock_first(Task.objects.filter(pk=attempt.task_id), skip_locked=True):
                    return record(change)
        except (OperationalError, InterfaceError) as error:
            logger.warning("Waiting for the database, to record a step: %s", error)
            pause = LONGEST_PAUSE_SECONDS
        let_go_of_connection()
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
