"""Running a claimed task's steps, one after another, until it has to wait or its turn is over."""

import logging
from contextlib import ExitStack
from datetime import datetime

from django.db import transaction

from agentflow.engine import logs
from agentflow.engine.effects.attempt import Attempt, AttemptResult
from agentflow.engine.execution.call_action import call_action, failure_event
from agentflow.engine.execution.claim import claim
from agentflow.engine.execution.engine_errors import failing_on_error
from agentflow.engine.execution.faults import Point, reach
from agentflow.engine.execution.finish_attempt import finish, finish_any
from agentflow.engine.execution.intents import Intents, Turn
from agentflow.engine.execution.runner import Runner
from agentflow.engine.state.locking import locked
from agentflow.engine.state.update import TaskUpdate
from agentflow.engine.state.write import Fenced

logger = logging.getLogger(__name__)


def run_next(runner: Runner) -> bool:
    """Give the next due task its turn. False if none is due."""
    found = claim(runner)
    turn = None if isinstance(found, bool) else found
    while turn:
        turn = run_step(runner, turn)
    return bool(found)


def run_step(runner: Runner, turn: Turn) -> Turn | None:
    """Make the attempt and record it. Returns the next, if the same write began one."""
    update, attempt = turn
    reach(Point.BEFORE_CALL, attempt)
    with Intents(runner) as intents, logs.about(attempt.thread_id):
        step = _Step(attempt, intents, update.due_since)
        following = None
        if attempt.in_transaction:
            step.in_transaction(update)
        else:
            following = step.outside(update)
    reach(Point.AFTER_COMMIT, attempt)
    intents.withdraw(but=following)
    return following


class _Step:
    def __init__(self, attempt: Attempt, intents: Intents, due_since: datetime | None) -> None:
        self.runner, self.attempt, self.intents, self.due_since = intents.runner, attempt, intents, due_since

    def outside(self, update: TaskUpdate) -> Turn | None:
        result = self._call()
        reach(Point.BEFORE_COMMIT, self.attempt)
        try:
            self.runner.connect()
            return self._advance(update, result)
        except Exception as error:
            _log_fallback(error)
        return self._record(result)

    def in_transaction(self, update: TaskUpdate) -> None:
        """The action's writes and the step's commit together. The task's row is locked last.

        No further intent joins that commit, since the action's `on_commit` hooks would run before its call.
        """
        result, committed = AttemptResult(), list[bool]()
        try:
            self.runner.connect()
            with ExitStack() as during_hooks, transaction.atomic():
                transaction.on_commit(lambda: committed.append(True))
                result = self._call()
                if result.outcome:
                    self._advance_or_raise(update, result)
                    reach(Point.BEFORE_COMMIT, self.attempt)
                    during_hooks.enter_context(self.runner.calling(self.attempt))
                    return
                transaction.set_rollback(True)
        except Exception as error:
            if committed:
                logger.exception("%s has committed, and then an on_commit hook failed.", self.attempt.name)
                return
            result.outcome, result.failure = None, failure_event(error)
        self._record(result)

    def _call(self) -> AttemptResult:
        with self.runner.calling(self.attempt):
            result = call_action(self.attempt)
            self.runner.returned(self.attempt, result)
        reach(Point.AFTER_CALL, self.attempt)
        return result

    def _advance_or_raise(self, update: TaskUpdate, result: AttemptResult) -> None:
        try:
            self._advance(update, result)
        except Fenced as error:
            _log_fallback(error)
            with locked(self.attempt.task_id) as fresh:
                if fresh.task.lease_token != self.attempt.token:
                    raise Fenced("The engine had given up on this attempt, so it was rolled back.") from None
                self._advance(fresh, result)

    def _advance(self, update: TaskUpdate, result: AttemptResult) -> Turn | None:
        """One write holds this attempt's result, the transition, and the next attempt's intent."""
        finish(update, result)
        may_go_on = not self.attempt.in_transaction and self.runner.may_go_on()
        turn, task = self.intents.next(update) if may_go_on else None, update.task
        if self.due_since and task.due_at and task.due_at <= update.clock.now():
            task.due_at = self.due_since  # It keeps its place ahead of tasks that fell due later.
        update.commit()
        return turn

    def _record(self, result: AttemptResult) -> Turn | None:
        """The slow way, which looks at the task afresh and reports what it cannot get past."""

        def record(update: TaskUpdate) -> Turn | None:
            if update.task.lease_token == self.attempt.token:
                with failing_on_error(update, result):
                    return self._advance(update, result)
            else:
                finish_any(update, self.attempt.token, result, self.attempt)
                update.commit()
            return None

        return self.intents.retry_under_lock(self.attempt, record)


def _log_fallback(error: Exception) -> None:
    if isinstance(error, Fenced):
        logger.info(
            "The task, a pause or a limit changed during the step, so it is stored under the task's lock."
        )
    else:
        logger.warning("The step could not be stored at once, and is tried under the task's lock: %r", error)
