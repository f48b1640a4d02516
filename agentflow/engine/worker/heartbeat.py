"""A worker's sign of life, the leases of its attempts, and the proof that another worker has ended.

A lost connection proves nothing, since a worker that is frozen or cut off may still make its call. Only a
process that can see the worker's process ids can tell that it has ended.
"""

import errno
import os
import shutil
import socket
import threading
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from agentflow.engine.effects.attempt import lease_seconds
from agentflow.engine.effects.failover import check_timeline
from agentflow.engine.worker import lost_attempts, timers
from agentflow.engine.worker.dispatch import Dispatcher
from agentflow.engine.worker.job_files import MARKS, Note, ThisWorker, read_notes
from agentflow.engine.worker.jobs import DATABASE_ACTIONS_AT_ONCE
from agentflow.machine.actions.registration import registry
from agentflow.records.encryption import key_mark
from agentflow.records.models import LimitedAttempt, Task, Worker

LONGEST_BEAT_SECONDS = 5.0
STUCK = "Its threads or connections are all held by attempts that have overrun. Restart it."


class Heartbeat:
    def __init__(self, worker: ThisWorker, dispatcher: Dispatcher) -> None:
        self.worker, self.dispatcher, self._lock = worker, dispatcher, threading.Lock()
        self._space, self._next_beat, self._problem, self._has_left = _process_space(), 0.0, "", False
        self._missing: set[UUID] = set()

    def watch(self) -> None:
        with self._lock:
            if self._has_left:
                return
            problem = self._why_no_folder() or self.dispatcher.problem
            notes = lost_attempts.look_after(self.worker.folder, self.worker.is_prefork)
            problem = problem or self._why_stuck(notes)
            if time.monotonic() >= self._next_beat or problem != self._problem:
                self._beat(notes, problem)
                self._next_beat = time.monotonic() + min(lease_seconds() / 3, LONGEST_BEAT_SECONDS)
            # After the beat, so that an outage does not cost this worker its own attempts.
            timers.reclaim_lapsed()

    def leave(self) -> None:
        """Once the worker has stopped or died. It is gone only when none of its attempts can be running."""
        with self._lock:
            self._has_left = True
            for note in read_notes(self.worker.folder).values() if self.worker.is_prefork else ():
                lost_attempts.kill_group(note.pid)
            for _ in range(20):
                if _mark_gone(self.worker.id, self.worker.folder, self.worker.is_prefork):
                    return
                time.sleep(0.1)

    def _why_no_folder(self) -> str:
        folder = Path(self.worker.folder)
        try:
            folder.mkdir(0o700, exist_ok=True)  # A cleaner of temporary files may have taken it.
            if folder.stat().st_uid != os.geteuid():
                raise PermissionError(errno.EPERM, "It belongs to another user")
            if not shutil.disk_usage(folder).free:
                raise OSError(errno.ENOSPC, "Its disk is full")
        except OSError as error:
            return f"It cannot write to {folder}. {error.strerror}."
        return ""

    def _release_forgotten(self, notes: list[Note]) -> None:
        """After a failover, the database may count an attempt against a limit that has long returned."""
        running = {token for note in notes for _, token in note.attempts}
        counted = LimitedAttempt.objects.filter(running_on=self.worker.id)
        # At two beats in a row, since an attempt may have begun after its job's note was read.
        missing = {token for token in counted.values_list("pk", flat=True) if str(token) not in running}
        if forgotten := missing & self._missing:
            counted.filter(pk__in=forgotten).update(running_on=None)
        self._missing = missing

    def _why_stuck(self, notes: list[Note]) -> str:
        overrun = (
            [] if self.worker.is_prefork else [note for note in notes if lost_attempts.overrun_by(note) > 0]
        )
        holding = sum(note.in_transaction for note in overrun)
        return STUCK if len(overrun) >= self.worker.concurrency or holding >= DATABASE_ACTIONS_AT_ONCE else ""

    def _beat(self, notes: list[Note], problem: str) -> None:
        check_timeline()
        _renew([attempt for note in notes for attempt in note.attempts])
        worker, news = self.worker, {"seen_at": Now(), "gone_at": None, "problem": problem}
        if not Worker.objects.filter(pk=worker.id).update(**news):
            facts = {
                name: getattr(worker, name)
                for name in ("id", "pid", "folder", "concurrency", "queues", "served")
            }
            here = {"host": socket.gethostname(), "process_space": self._space, "key_mark": key_mark()}
            Worker.objects.create(**facts, **here, actions=sorted(registry), problem=problem)
        self._problem = problem
        self._release_forgotten(notes)
        with suppress(OSError):
            os.utime(worker.folder)  # So that it never looks old.
        for neighbour in (
            Worker.objects.filter(gone_at=None, process_space=self._space) if self._space else ()
        ):
            if lost_attempts.has_ended(neighbour.pid):
                _mark_gone(neighbour.pk, neighbour.folder, may_kill=False)


@transaction.atomic
def _renew(attempts: list[tuple[str, str]]) -> None:
    """A task that is locked is about to be written, and is left for next time."""
    held = Task.objects.filter(
        pk__in=[task for task, _ in attempts], lease_token__in=[t for _, t in attempts]
    )
    unlocked = held.select_for_update(skip_locked=True, no_key=True).values("pk")
    Task.objects.filter(pk__in=unlocked).update(lease_until=Now() + timedelta(seconds=lease_seconds()))


def _mark_gone(worker_id: int, folder: str, may_kill: bool) -> bool:
    lost_attempts.look_after(folder, may_kill)
    if read_notes(folder):
        return False
    Worker.objects.filter(pk=worker_id, gone_at=None).update(gone_at=Now())
    # Not a whole tree, since the path comes from the database.
    for path in (*(Path(folder, name) for name in MARKS), Path(folder)) if folder else ():
        with suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()
    return True


def _process_space() -> str:
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.geteuid()}"
    return ""
