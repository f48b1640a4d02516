"""A worker's loop: claim a task, and run its steps one after another."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Protocol, TypeVar

from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from agentflow.engine import logs
from agentflow.engine.attempt import Attempt, Ending
from agentflow.engine.beginning import next_attempt
from agentflow.engine.change import Change, Lock, lock_first, locked
from agentflow.engine.concluding import conclude, conclude_late, withdraw
from agentflow.engine.containment import contained
from agentflow.engine.faults import Point, reach
from agentflow.engine.performing import failure_event, perform
from agentflow.engine.write import Fenced
from agentflow.machine.actions import registry
from agentflow.records.models import Pause, Span, Task
from agentflow.records.prepared import Prepared

RECONNECT_SECONDS = 0.5

logger = logging.getLogger(__name__)

T = TypeVar("T")
# An attempt whose intent has committed, and the task as that commit left it.
Turn = tuple[Change, Attempt]


class Host(Protocol):
    """The process that steps run in."""

    @property
    def worker_id(self) -> int: ...

    def may_continue(self) -> bool:
        """Whether this thread may begin another attempt."""

    def may_keep_connection(self) -> bool:
        """Whether this thread's attempt is likely to be over before anybody misses it."""

    def took(self, attempt: Attempt, seconds: float) -> None:
        """The call alone took this long."""

    def hold(self, attempt: Attempt | None) -> None:
        """Keep this thread's attempt leased, and time it. None: it has no attempt any more."""


def due_tasks() -> QuerySet[Task]:
    """A task whose action this process lacks is left to a worker that has it."""
    due = Task.objects.filter(due_at__lte=Now(), action__in=["", *registry])
    return due.exclude(action__in=Pause.objects.values("action")).order_by("due_at")


@lru_cache(maxsize=1)
def _first_due(actions: tuple[str, ...]) -> tuple[Lock, Prepared[Task]]:
    """To take it, and to look. They are made anew if the registry changes, since its names are in the SQL."""
    return Lock(due_tasks, skip_locked=True), Prepared(due_tasks)


def is_any_due() -> bool:
    return _first_due(tuple(registry))[1].exists()


class Stepper:
    """The work of one thread."""

    def __init__(self, host: Host) -> None:
        self.host = host
        # Attempts whose intent was sent to the database, and which have not been made.
        self._intended: list[Attempt] = []

    def run_one(self) -> bool:
        """Run the task that has been due longest until it has to wait. False if none is due."""
        try:
            found, turn = self._claim_first_due()
            while turn:
                turn = self.take(turn)
        except (OperationalError, InterfaceError):
            self._withdraw_unmade()
            raise
        finally:
            self.host.hold(None)
        return found

    def _claim_first_due(self) -> tuple[bool, Turn | None]:
        """Without the savepoint that containment needs, unless something goes wrong."""
        try:
            with transaction.atomic():
                if (change := _first_due(tuple(registry))[0].first()) is None:
                    return False, None
                turn = self._next(change)
                change.commit()
                return True, turn
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            return self.claim(due_tasks())

    def claim(self, tasks: QuerySet[Task]) -> tuple[bool, Turn | None]:
        with transaction.atomic():
            change = lock_first(tasks, skip_locked=True)
            if change is None:
                return False, None
            with contained(change):
                turn = self._next(change)
                change.commit()
                return True, turn
        return True, None

    def take(self, turn: Turn) -> Turn | None:
        """Make the attempt and record it."""
        change, attempt = turn
        self._intended.remove(attempt)
        self.host.hold(attempt)
        reach(Point.BEFORE_CALL, attempt)
        with logs.about(attempt.thread_id):
            following = (self._in_transaction if attempt.in_transaction else self._outside)(change, attempt)
        reach(Point.AFTER_COMMIT, attempt)
        self._withdraw_unmade(but=following and following[1])
        return following

    def _perform(self, attempt: Attempt) -> Ending:
        began = time.monotonic()
        ending = perform(attempt)
        self.host.took(attempt, time.monotonic() - began)
        return ending

    def _outside(self, change: Change, attempt: Attempt) -> Turn | None:
        if not self.host.may_keep_connection():
            _let_go_of_connection()
        ending = self._perform(attempt)
        reach(Point.AFTER_CALL, attempt)
        reach(Point.BEFORE_COMMIT, attempt)
        # On any trouble the slow way below looks at the task afresh, and reports what it cannot get past.
        with suppress(Exception):
            return self._advance(change, ending, is_locked=False)
        return _patiently(partial(self._record, attempt, ending))

    def _in_transaction(self, change: Change, attempt: Attempt) -> Turn | None:
        """The action's writes and the step's commit together. The task's row is locked last."""
        ending = Ending()
        try:
            with transaction.atomic():
                ending = self._perform(attempt)
                reach(Point.AFTER_CALL, attempt)
                if ending.outcome:
                    following = self._advance_or_raise(change, attempt, ending)
                    reach(Point.BEFORE_COMMIT, attempt)
                    return following
                transaction.set_rollback(True)
        except Exception as error:
            ending.outcome, ending.failure = None, failure_event(error)
        return _patiently(partial(self._record, attempt, ending))

    def _advance_or_raise(self, change: Change, attempt: Attempt, ending: Ending) -> Turn | None:
        with suppress(Fenced):
            return self._advance(change, ending, is_locked=False)
        with locked(attempt.task_id) as fresh:
            if fresh.task.lease_token != attempt.token:
                raise Fenced("The engine had given up on this attempt, so it was rolled back.")
            return self._advance(fresh, ending)

    def _advance(self, change: Change, ending: Ending, is_locked: bool = True) -> Turn | None:
        """One write holds this attempt's result, the transition, and the next attempt's intent."""
        conclude(change, ending)
        turn = self._next(change) if self.host.may_continue() else None
        # Without the lock, what this change knows of pauses is as old as the attempt.
        change.commit(unless_paused=change.task.action if turn and not is_locked else "")
        return turn

    def _record(self, attempt: Attempt, ending: Ending) -> Turn | None:
        with transaction.atomic():
            change = lock_first(Task.objects.filter(pk=attempt.task_id))
            assert change is not None
            if change.task.lease_token == attempt.token:
                with contained(change, ending):
                    return self._advance(change, ending)
            # Its spans are there if the write went through and only the reply was lost.
            elif not Span.objects.filter(task_id=attempt.task_id, trace_id=attempt.token).exists():
                conclude_late(change, attempt, ending)
                change.commit()
        return None

    def _next(self, change: Change) -> Turn | None:
        attempt = next_attempt(change, self.host.worker_id)
        if attempt is None:
            return None
        self._intended.append(attempt)
        reach(Point.BEFORE_INTENT, attempt)
        return change, attempt

    def _withdraw_unmade(self, but: Attempt | None = None) -> None:
        """If such an intent did commit, it must not be left looking like an attempt that may have run."""

        def take_back(attempt: Attempt) -> None:
            with locked(attempt.task_id) as change:
                withdraw(change, attempt)

        for attempt in [attempt for attempt in self._intended if attempt is not but]:
            _patiently(partial(take_back, attempt))
            self._intended.remove(attempt)


def _patiently(record: Callable[[], T]) -> T:
    """What an attempt did is worth waiting out a database restart for."""
    while True:
        try:
            return record()
        except (OperationalError, InterfaceError) as error:
            logger.warning("Waiting for the database, to record a step: %s", error)
            _let_go_of_connection()
            time.sleep(RECONNECT_SECONDS)


def _let_go_of_connection() -> None:
    """Back to the pool, so that a hundred slow actions do not hold a hundred connections."""
    if not connection.in_atomic_block:
        with suppress(DatabaseError):
            connection.close()
