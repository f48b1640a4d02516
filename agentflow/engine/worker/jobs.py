"""The one Celery job. It says only that something is due, and runs whatever is due on its worker's queues."""

import faulthandler
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager

from celery import shared_task
from django.db import DEFAULT_DB_ALIAS, connection, connections

from agentflow.engine.effects.attempt import Attempt, AttemptResult
from agentflow.engine.effects.failover import check_timeline
from agentflow.engine.execution.runner import Runner
from agentflow.engine.execution.steps import run_next
from agentflow.engine.state import waking
from agentflow.engine.worker.job_files import (
    QUICK_SECONDS,
    STOPPING,
    JobFile,
    ThisWorker,
    jobs_of_use,
    read_notes,
    this_worker,
)
from agentflow.machine.actions.registration import registry
from agentflow.records.outages import end_session, is_outage

# A task goes on to its next step with no new claim, unless it has had the process for this long.
TURN_SECONDS = 0.25
# After this a job takes no further task, so that a host project's own jobs get the process too.
JOB_SECONDS = 5.0
# A job that has had plenty to do stays a little longer, since more is probably coming.
IN_A_BURST_SECONDS = (*waking.LOOK_AGAIN_SECONDS, 0.03, 0.03)
# This often a job asks whether it is still needed, and tries actions again that were at a limit.
LOOK_ROUND_SECONDS = 0.1
MOST_SHOWN = 10
# An async action is cancelled at its timeout, and killed only if it has not ended this much later.
CANCEL_SECONDS = 1.0
# In seconds. PostgreSQL's timeouts go no higher.
LONGEST_TIMEOUT = 2_000_000
# On threads, which share a pool of connections. Each of these keeps one until it returns.
DATABASE_ACTIONS_AT_ONCE = 10

logger = logging.getLogger(__name__)

_database_permits = threading.Semaphore(DATABASE_ACTIONS_AT_ONCE)
_workflows: list[int] = []
_running: set["Job"] = set()


# Acknowledged late, or a busy worker would take jobs that an idle one could run.
@shared_task(name=waking.JOB, ignore_result=True, acks_late=True)
def work() -> list[str]:
    """Returns the last attempts that it made, which is what Flower shows."""
    if (worker := this_worker()) is None:
        return []
    with ExitStack() as cleanup:
        cleanup.callback(waking.instead.reset, waking.instead.set(lambda: None))
        job = Job(worker, cleanup)
        try:
            job.run()
        except Exception as error:
            if not is_outage(error):
                raise
            logger.warning("The database is not answering: %s", error)
            end_session()
        return job.made


class Job(Runner):
    def __init__(self, worker: ThisWorker, cleanup: ExitStack) -> None:
        super().__init__(worker.id)
        self.worker, self.workflows, self.made = worker, _workflows, list[str]()
        self._file = cleanup.enter_context(closing(JobFile(worker.folder)))
        self._turn_began, self._has_permit, self._is_terminated = 0.0, False, False
        _running.add(self)
        cleanup.callback(_running.discard, self)
        cleanup.callback(self._give_back_permit)
        cleanup.callback(connection.close_if_unusable_or_obsolete)
        if worker.is_prefork:
            # The alarm writes the stack and ends the process in C, so it works on a spin that holds the GIL.
            cleanup.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, signal.SIG_DFL))
            faulthandler.register(signal.SIGALRM, self._file.descriptor, chain=True)
            cleanup.callback(faulthandler.unregister, signal.SIGALRM)
            faulthandler.enable(self._file.descriptor)
            cleanup.callback(faulthandler.enable, sys.__stderr__ or 2)
            cleanup.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, self._on_sigterm))

    def run(self) -> None:
        began = self._turn_began = time.monotonic()
        pauses, looked_round, is_needed = list(waking.LOOK_AGAIN_SECONDS), 0.0, True
        # Before any claim, so that a full disk fails the job and not a task.
        self._file.save()
        while is_needed and not self._is_stopping():
            if run_next(self):
                pauses = list(IN_A_BURST_SECONDS) if len(self.made) == MOST_SHOWN else []
            elif pauses:
                time.sleep(pauses.pop(0))
            else:
                return
            self._file.note.attempts, self._turn_began = [], time.monotonic()
            if self._turn_began - looked_round > LOOK_ROUND_SECONDS:
                self.full, looked_round = set(), self._turn_began
                ahead = (
                    note for path, note in read_notes(self.worker.folder).items() if path < self._file.path
                )
                is_needed = looked_round - began < JOB_SECONDS and jobs_of_use(self.worker, ahead) > 0

    def actions(self) -> Collection[str]:
        self._has_permit = self._has_permit or _database_permits.acquire(blocking=False)
        served = self.worker.served
        return (
            served if self._has_permit else [name for name in served if registry[name].effect != "database"]
        )

    def may_go_on(self) -> bool:
        return time.monotonic() - self._turn_began < TURN_SECONDS and not self._is_stopping()

    def connect(self) -> None:
        check_timeline()

    def intends(self, attempt: Attempt) -> None:
        self._file.note.attempts.append((str(attempt.task_id), str(attempt.token)))
        self._file.save()

    @contextmanager
    def calling(self, attempt: Attempt) -> Iterator[None]:
        note, timeout = self._file.note, min(attempt.action.timeout, LONGEST_TIMEOUT)
        if attempt.in_transaction:
            _end_transaction_within(timeout + CANCEL_SECONDS)
        elif not self.worker.is_prefork:
            self._give_back_permit()
            connection.close()
        note.attempts, note.in_transaction = (
            [(str(attempt.task_id), str(attempt.token))],
            attempt.in_transaction,
        )
        note.name, note.timeout, note.deadline = attempt.name, timeout, time.monotonic() + timeout
        self._file.save()
        vars(database := connections[DEFAULT_DB_ALIAS])["wait_until"] = note.deadline
        if self.worker.is_prefork:
            signal.setitimer(signal.ITIMER_REAL, timeout + CANCEL_SECONDS * attempt.is_async)
        began = time.monotonic()
        try:
            yield
        finally:
            if self.worker.is_prefork:
                signal.setitimer(signal.ITIMER_REAL, 0)
            if time.monotonic() - began < QUICK_SECONDS:
                note.quick_at = began
            note.deadline, vars(database)["wait_until"] = None, 0.0
            self._file.save()
        if database.connection and not attempt.in_transaction and not database.get_autocommit():
            end_session()  # The action has left a transaction open.

    def returned(self, attempt: Attempt, result: AttemptResult) -> None:
        """Cancelling an async action stops no thread or subprocess that it awaited, so the process ends."""
        self.made = [*self.made[1 - MOST_SHOWN :], f"{attempt.name} in {attempt.thread_id}"]
        is_cancelled = result.failure and time.monotonic() >= (self._file.note.deadline or 0)
        if is_cancelled and self.worker.is_prefork and attempt.kind != "none" and not attempt.is_check:
            os.write(
                self._file.descriptor,
                str(result.spans[-1].attributes.get("traceback")).encode(errors="replace"),
            )
            signal.raise_signal(signal.SIGKILL)

    def _is_stopping(self) -> bool:
        return self._is_terminated or self.worker.is_marked(STOPPING)

    def _give_back_permit(self) -> None:
        if self._has_permit:
            self._has_permit = False
            _database_permits.release()

    def _on_sigterm(self, *_: object) -> None:
        """systemd signals every process of a worker, and the attempt in flight must still finish."""
        self._is_terminated = True


def after_fork() -> None:
    """A process that an action forks must end on SIGTERM, and must not share this one's connections."""
    if _running:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        connections.settings[DEFAULT_DB_ALIAS]["OPTIONS"].pop("pool", None)  # For each of its threads.
        connections[DEFAULT_DB_ALIAS] = connections.create_connection(DEFAULT_DB_ALIAS)


def _end_transaction_within(seconds: float) -> None:
    """A hung attempt must give up its locks, also on a thread or a machine that nobody can kill."""
    with connection.cursor() as cursor:
        for setting in ("statement_timeout", "idle_in_transaction_session_timeout"):
            cursor.execute(f"SET LOCAL {setting} = {int(1000 * seconds)}")
