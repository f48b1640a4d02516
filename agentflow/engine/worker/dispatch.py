"""Sending jobs for due work, while the worker has processes free. This is what makes up for a lost job."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path

import psutil
from django.db import connection
from django.db.models.functions import Now

from agentflow.engine.effects.limits import room_for
from agentflow.engine.execution.claim import due_counts
from agentflow.engine.state.waking import job_sender, queue_of
from agentflow.engine.worker.job_files import HAS_ROOM, STOPPING, Note, ThisWorker, jobs_of_use, read_notes
from agentflow.engine.worker.jobs import DATABASE_ACTIONS_AT_ONCE
from agentflow.machine.actions.registration import registry
from agentflow.records.clock import database_now
from agentflow.records.models import Limit, Task

# While no job arrives, as when a host project's own jobs fill the pool, only one is sent in this time.
SLOW_SECONDS = 1.0
# So that a burst of timers sends one round of jobs.
REST_SECONDS = 0.02
WATCH_SECONDS, BUSY_PERCENT = 0.2, 70

logger = logging.getLogger(__name__)


class Dispatcher:
    def __init__(self, worker: ThisWorker) -> None:
        self.worker, self.wanted, self.problem = worker, threading.Event(), ""
        self._connection, self._sent_at, self._folder_then = ExitStack(), 0.0, 0
        self._watched_at, self._had_jobs = 0.0, False
        self._send: Callable[[str], object] | None = None

    def send_jobs(self) -> None:
        self.wanted.clear()
        if self.worker.is_marked(STOPPING):
            return
        notes = read_notes(self.worker.folder).values()
        self._watch_processors(bool(notes))
        # Each job makes a file, so the folder's time says whether any has arrived.
        folder_now = Path(self.worker.folder).stat().st_mtime_ns
        queues = self._queues_with_work(notes)
        if self._send is None:
            queues = queues or self.worker.queues[:1]  # To find out whether the broker is there.
        if queues and (folder_now == self._folder_then or self.problem):
            queues = sorted(set(queues)) if time.monotonic() - self._sent_at > SLOW_SECONDS else []
        if queues:
            connection.close_if_unusable_or_obsolete()
            self._publish(queues)
            self._sent_at, self._folder_then = time.monotonic(), folder_now
            time.sleep(REST_SECONDS)

    def _watch_processors(self, has_jobs: bool) -> None:
        """Time to spare while jobs run means that they wait for the database, and more of them would help."""
        if time.monotonic() - self._watched_at > WATCH_SECONDS:
            has_room = psutil.cpu_percent() < BUSY_PERCENT and self._had_jobs and has_jobs
            if has_room != self.worker.is_marked(HAS_ROOM):
                (self.worker.mark if has_room else self.worker.unmark)(HAS_ROOM)
            self._watched_at, self._had_jobs = time.monotonic(), has_jobs

    def _queues_with_work(self, notes: Collection[Note]) -> list[str]:
        """One entry for each job that would find something to do."""
        if (free := min(self.worker.concurrency - len(notes), jobs_of_use(self.worker, notes))) <= 0:
            return []
        due, jobs = due_counts(["", *self.worker.served], free), Counter[str]()
        limited = set(Limit.objects.values_list("action", flat=True)) if due else ()
        for action, count in due.items():
            if action and (action in limited or registry[action].limits):
                checks = Task.objects.filter(action=action, effect__isnull=False, due_at__lte=Now())
                count = min(count, room_for(action, database_now()).attempts + checks[:count].count())
            if action and registry[action].effect == "database" and not self.worker.is_prefork:
                count = min(count, DATABASE_ACTIONS_AT_ONCE - sum(note.in_transaction for note in notes))
            jobs[queue_of(action) if action else self.worker.queues[0]] += count
        return list(jobs.elements())[:free]

    def _publish(self, queues: list[str]) -> None:
        was_connected = self._send is not None
        try:
            self._send = self._send or self._connection.enter_context(job_sender())
            for queue in queues:
                self._send(queue)
        except Exception as error:
            # A connection that has gone stale is no problem yet.
            if not was_connected and not self.problem:
                self.problem = (
                    f"It cannot reach the broker ({type(error).__name__}). Check AGENTFLOW_BROKER_URL."
                )
                logger.warning("The broker takes no jobs, so work waits until it does: %s", error)
            self._send = None
            self._connection.close()
        else:
            self.problem = ""
