"""Running a claimed task's steps, one after another, until it has to wait."""

from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Protocol
from uuid import UUID

from django.db import transaction

from agentflow.engine import logs, statement
from agentflow.engine.attempt import Attempt, Ending
from agentflow.engine.change import Change, locked
from agentflow.engine.concluding import conclude, conclude_late
from agentflow.engine.containment import contained
from agentflow.engine.countdown import Countdown
from agentflow.engine.faults import Point, reach
from agentflow.engine.intents import Intents, Turn, patiently
from agentflow.engine.performing import failure_event, perform
from agentflow.engine.statement import Execute, Statement
from agentflow.engine.write import Fenced
from agentflow.records.models import Span


class Host(Protocol):
    """What a task's steps run on."""

    @property
    def worker_id(self) -> int: ...

    def may_begin(self, action: str) -> bool:
        """Whether the task may go on to this action here. If not, it is left due."""

    def hold(self, attempt: Attempt) -> None:
        """Keep this attempt leased, and time it."""

    def lending(self, countdown: Countdown) -> AbstractContextManager[None]:
        """Around an action, to give it such connections as it asks for."""

    def write(self, statement: Statement) -> set[UUID]:
        """As `statement.execute`, for a write that belongs to no transaction."""


def run(host: Host, turn: Turn | None) -> None:
    while turn:
        turn = take(host, turn)


def take(host: Host, turn: Turn) -> Turn | None:
    """Make the attempt and record it. Returns the next, if the same write began one."""
    change, attempt = turn
    attempt.countdown.start()
    host.hold(attempt)
    reach(Point.BEFORE_CALL, attempt)
    with Intents(host.worker_id) as intents, logs.about(attempt.thread_id):
        step = _Step(host, attempt, intents)
        following = step.in_transaction(change) if attempt.in_transaction else step.outside(change)
    reach(Point.AFTER_COMMIT, attempt)
    intents.withdraw(but=following)
    return following


class _Step:
    def __init__(self, host: Host, attempt: Attempt, intents: Intents) -> None:
        self.host, self.attempt, self.intents = host, attempt, intents

    def outside(self, change: Change) -> Turn | None:
        with self.host.lending(self.attempt.countdown):
            ending = perform(self.attempt)
        reach(Point.AFTER_CALL, self.attempt)
        reach(Point.BEFORE_COMMIT, self.attempt)
        # On any trouble the slow way below looks at the task afresh, and reports what it cannot get past.
        with suppress(Exception):
            return self._advance(change, ending, self.host.write)
        return patiently(self.attempt, partial(self._record, ending))

    def in_transaction(self, change: Change) -> Turn | None:
        """The action's writes and the step's commit together. The task's row is locked last."""
        ending = Ending()
        try:
            with self.host.lending(self.attempt.countdown), transaction.atomic():
                ending = perform(self.attempt)
                reach(Point.AFTER_CALL, self.attempt)
                if ending.outcome:
                    following = self._advance_or_raise(change, ending)
                    reach(Point.BEFORE_COMMIT, self.attempt)
                    return following
                transaction.set_rollback(True)
        except Exception as error:
            ending.outcome, ending.failure = None, failure_event(error)
        return patiently(self.attempt, partial(self._record, ending))

    def _advance_or_raise(self, change: Change, ending: Ending) -> Turn | None:
        with suppress(Fenced):
            return self._advance(change, ending)
        with locked(self.attempt.task_id) as fresh:
            if fresh.task.lease_token != self.attempt.token:
                raise Fenced("The engine had given up on this attempt, so it was rolled back.")
            return self._advance(fresh, ending)

    def _advance(self, change: Change, ending: Ending, execute: Execute = statement.execute) -> Turn | None:
        """One write holds this attempt's result, the transition, and the next attempt's intent."""
        conclude(change, ending)
        turn = self.intents.next(change) if self.host.may_begin(change.task.action) else None
        change.commit(execute)
        return turn

    def _record(self, ending: Ending, change: Change) -> Turn | None:
        attempt = self.attempt
        if change.task.lease_token == attempt.token:
            with contained(change, ending):
                return self._advance(change, ending)
        # Its spans are there if the write went through and only the reply was lost.
        elif not Span.objects.filter(task_id=attempt.task_id, trace_id=attempt.token).exists():
            conclude_late(change, attempt, ending)
            change.commit()
        return None
