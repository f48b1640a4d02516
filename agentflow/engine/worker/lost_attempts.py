"""Recording attempts whose process has died, and those that have overrun their timeout."""

import logging
import os
import re
import signal
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from uuid import UUID

import psutil

from agentflow.engine.execution import call_action
from agentflow.engine.execution.engine_errors import failing_on_error
from agentflow.engine.execution.finish_attempt import finish, finish_any, lost
from agentflow.engine.state.each_row import each_task
from agentflow.engine.state.update import TaskUpdate
from agentflow.engine.worker.job_files import Note, read_notes, read_stack
from agentflow.machine import events
from agentflow.records.models import Span, Task
from agentflow.records.models.span import KILLED

# A process ends itself at its timeout. One that is still there this much later is frozen, and is killed.
FROZEN_SECONDS = 3.0
MAX_STACK = 20_000

logger = logging.getLogger(__name__)


def look_after(folder: str, may_kill: bool) -> list[Note]:
    """Go through a worker's jobs, and return those that may still be running."""
    notes = read_notes(folder)
    dead = {path for path, note in notes.items() if has_ended(note.pid)}
    # First, since recording needs the database, which may be away.
    for path, note in notes.items():
        if may_kill and (path in dead or overrun_by(note) > FROZEN_SECONDS):
            kill_group(note.pid)
    # Read again, since a process may have claimed another task just before it died.
    for path, note in read_notes(folder).items() if dead else ():
        if path in dead and not _has_members(note.pid):
            del notes[path]
            _record_death(path, note)
    for note in notes.values():
        if not may_kill and overrun_by(note) > 0:
            _fence(note)
    return list(notes.values())


def overrun_by(note: Note) -> float:
    return 0 if note.deadline is None else time.monotonic() - note.deadline


def has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_group(pid: int) -> None:
    """A pool's process and all that it has started, since a subprocess could make the call later."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _has_members(group: int) -> bool:
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(OSError):
            if os.getpgid(pid) == group and not has_ended(pid):
                return True
    return False


def _fence(note: Note) -> None:
    """A thread cannot be killed. It loses its lease, and what it reports later still counts."""

    def fence(update: TaskUpdate) -> None:
        with failing_on_error(update):
            finish(update, lost("TimeoutError", f"{_ran_past(note)}.", is_dead=False))

    each_task(Task.objects.filter(pk=note.attempts[0][0], lease_token=note.attempts[0][1]), fence)


def _record_death(path: Path, note: Note) -> None:
    """The file stays until each attempt that it names has been recorded."""
    with suppress(FileNotFoundError):
        dump, left = read_stack(path), 0
        for n, (task_id, token) in enumerate(note.attempts):
            was_calling = n == 0 and note.deadline is not None
            task = Task.objects.filter(pk=task_id)
            record = partial(_record, token=UUID(token), note=note if was_calling else None, dump=dump)
            left += task.count() - len(each_task(task, record))
        if not left:
            path.unlink()


def _record(update: TaskUpdate, token: UUID, note: Note | None, dump: str) -> None:
    crash = re.match(r"Fatal Python error: (.*)", dump)
    if note and not crash and (dump or overrun_by(note) > FROZEN_SECONDS):
        result = lost("TimeoutError", f"{_ran_past(note)}, and its process was killed.", is_dead=True)
    else:
        how = f"crashed ({crash[1]})" if crash else "was killed, perhaps for using too much memory"
        name = note.name if note else update.task.action
        result = lost(events.WORKER_LOST, f"The process that was running {name} {how}.", is_dead=True)
    if note and (stack := _readable(dump)):
        span = Span(task_id=update.task.pk, trace_id=token, name=f"{note.name}{KILLED}", failed=True)
        span.ended_at, span.attributes = update.clock.now(), {"traceback": stack}
        span.started_at = span.ended_at - timedelta(seconds=note.timeout + overrun_by(note))
        result.spans.append(span)
    if note and result.failure:
        logger.warning("%s", result.failure.error_message, extra={"thread_id": update.task.thread_id})
    with failing_on_error(update, result):
        finish_any(update, token, result)


def _ran_past(note: Note) -> str:
    return f"{note.name} ran past its timeout of {note.timeout:g} s"


def _readable(dump: str) -> str:
    """Each thread's frames in the order of a traceback, without those of the engine and Celery."""
    if dump.startswith("Traceback"):  # Of an async action that was cancelled.
        return dump[-MAX_STACK:]
    stacks = []
    for thread in dump.split("\n\n"):
        own, is_action, _ = thread.partition(f'  File "{call_action.__file__}"')
        frames = [line for line in reversed(own.splitlines()) if line.startswith("  File")]
        if frames and (is_action or "psycopg_pool" not in thread):
            heading = "The action" if is_action else "Another thread"
            stacks.append((not is_action, "\n".join([f"{heading} (most recent call last):", *frames])))
    return "\n\n".join(stack for _, stack in sorted(stacks))[:MAX_STACK]
