"""A worker's loop: claim a task, and run its steps one after another."""

import logging
import time
from contextlib import suppress
from typing import Protocol

from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from agentflow.engine.attempt import Attempt, Ending
from agentflow.engine.beginning import next_attempt
from agentflow.engine.change import Change, lock_first, locked
from agentflow.engine.concluding import conclude, conclude_late
from agentflow.engine.containment import contained
from agentflow.engine.performing import failure_event, perform
from agentflow.engine.write import Fenced
from agentflow.machine.actions import registry
from agentflow.records.models import Task

logger = logging.getLogger(__name__)

Turn = tuple[Change, Attempt]


class Host(Protocol):
    """The process that steps run in."""

    @property
    def worker_id(self) -> int: ...

    def may_continue(self) -> bool:
        """Whether this thread may begin another attempt."""

    def hold(self, attempt: Attempt | None) -> None:
        """Keep this thread's attempt leased, and time it. None: it has no attempt any more."""


def due_tasks() -> QuerySet[Task]:
    """A task whose action this process lacks is left to a worker that has it."""
    return Task.objects.filter(due_at__lte=Now(), action__in=["", *registry]).order_by("due_at")


def run_one(host: Host) -> bool:
    """Run the task that has been due longest until it has to wait. False if none is due."""
    attempt = None
    with transaction.atomic():
        change = lock_first(due_tasks(), skip_locked=True)
        if change is None:
            return False
        with contained(change):
            begun = next_attempt(change, host.worker_id)
            change.commit()
            attempt = begun
    turn = (change, attempt) if attempt else None
    try:
        while turn:
            host.hold(turn[1])
            turn = _run(host, *turn)
    finally:
        host.hold(None)
    return True


def _run(host: Host, change: Change, attempt: Attempt) -> Turn | None:
    if attempt.in_transaction:
        return _run_in_transaction(host, change, attempt)
    _let_go_of_connection()
    ending = perform(attempt)
    try:
        return _advance(host, change, attempt, ending)
    except Fenced:
        pass
    except Exception:
        logger.exception(
            "%s: recording %s failed, and will be tried again.", attempt.thread_id, attempt.action.name
        )
    return _record_patiently(host, attempt, ending)


def _run_in_transaction(host: Host, change: Change, attempt: Attempt) -> Turn | None:
    """The action's writes and the step's commit together. The task's row is locked last."""
    ending = Ending()
    try:
        with transaction.atomic():
            ending = perform(attempt)
            if ending.outcome:
                with suppress(Fenced):
                    return _advance(host, change, attempt, ending)
                with locked(attempt.task_id) as change:
                    if change.task.lease_token != attempt.token:
                        raise Fenced("The engine had given up on this attempt, so it was rolled back.")
                    return _advance(host, change, attempt, ending)
            transaction.set_rollback(True)
    except Exception as error:
        ending.outcome, ending.failure = None, failure_event(error)
    return _record_patiently(host, attempt, ending)


def _advance(host: Host, change: Change, attempt: Attempt, ending: Ending) -> Turn | None:
    """One write holds this attempt's result, the transition, and the next attempt's intent."""
    change.trace_id = attempt.token
    conclude(change, ending)
    following = next_attempt(change, host.worker_id) if host.may_continue() else None
    change.commit()
    return (change, following) if following else None


def _record_patiently(host: Host, attempt: Attempt, ending: Ending) -> Turn | None:
    """From a fresh look at the task. What an attempt did is worth waiting out a database restart for."""
    while True:
        try:
            return _record(host, attempt, ending)
        except (OperationalError, InterfaceError) as error:
            logger.warning("%s: waiting for the database: %s", attempt.thread_id, error)
            _let_go_of_connection()
            time.sleep(0.5)


def _record(host: Host, attempt: Attempt, ending: Ending) -> Turn | None:
    with transaction.atomic():
        change = lock_first(Task.objects.filter(pk=attempt.task_id))
        assert change is not None
        if change.task.lease_token == attempt.token:
            with contained(change, ending):
                return _advance(host, change, attempt, ending)
        else:
            change.trace_id = attempt.token
            conclude_late(change, attempt, ending)
            change.commit()
    return None


def _let_go_of_connection() -> None:
    """Back to the pool, so that a hundred slow actions do not hold a hundred connections."""
    if not connection.in_atomic_block:
        with suppress(DatabaseError):
            connection.close()
