"""How a worker's jobs tell its sweeper what they are running: each has a file in the worker's folder.

A file outlasts a process that is killed, and it can be written while the database is away. It begins with a
line of JSON. If the process crashes or overruns, Python adds its stack after that.
"""

import json
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

# Through the environment, since on macOS a pool's processes are not forked.
VARIABLE = "AGENTFLOW_THIS_WORKER"
HEAD_BYTES = 2048
MOST_ATTEMPTS = 10
QUICK_SECONDS, QUICK_LATELY_SECONDS = 0.002, 0.1
PROCESSORS = os.cpu_count() or 1


@dataclass(frozen=True)
class ThisWorker:
    id: int
    pid: int
    folder: str
    concurrency: int
    queues: list[str]
    served: list[str]
    # Each job has a process to itself, which can be killed.
    is_prefork: bool

    def announce(self) -> None:
        os.environ[VARIABLE] = json.dumps(asdict(self))
        this_worker.cache_clear()

    def mark(self, name: str) -> None:
        with suppress(OSError):
            Path(self.folder, name).touch()

    def unmark(self, name: str) -> None:
        Path(self.folder, name).unlink(missing_ok=True)

    def is_marked(self, name: str) -> bool:
        return os.access(f"{self.folder}/{name}", os.F_OK)


# Once a worker is marked as stopping, its jobs begin nothing more. Once it has stopped, its sweeper ends.
STOPPING, STOPPED = "stopping", "stopped"
# Marked while its jobs leave the machine's processors time to spare.
HAS_ROOM = "has-room"
MARKS = (STOPPING, STOPPED, HAS_ROOM)


@cache
def this_worker() -> ThisWorker | None:
    return ThisWorker(**json.loads(os.environ[VARIABLE])) if VARIABLE in os.environ else None


@dataclass
class Note:
    pid: int
    # When a call last returned at once, on the monotonic clock.
    quick_at: float = 0
    # By task id and token: the attempt that it is making, and then any whose intent may have committed.
    attempts: list[tuple[str, str]] = field(default_factory=list)
    # The rest is about the call. Its deadline is on the monotonic clock, and is set only while it lasts.
    name: str = ""
    timeout: float = 0
    deadline: float | None = None
    in_transaction: bool = False


class JobFile:
    def __init__(self, folder: str) -> None:
        self.note, self.path = Note(os.getpid()), Path(folder, f"{os.getpid()}-{threading.get_ident()}.job")
        self.descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        os.lseek(self.descriptor, HEAD_BYTES, os.SEEK_SET)

    def save(self) -> None:
        del self.note.attempts[1:-MOST_ATTEMPTS]
        os.pwrite(self.descriptor, json.dumps(vars(self.note)).encode().ljust(HEAD_BYTES), 0)

    def close(self) -> None:
        os.close(self.descriptor)
        self.path.unlink(missing_ok=True)


def read_notes(folder: str) -> dict[Path, Note]:
    notes = {}
    for path in Path(folder).glob("*.job") if folder else ():
        with suppress(FileNotFoundError), path.open("rb") as file:
            try:
                notes[path] = Note(**json.loads(file.read(HEAD_BYTES)))
            except ValueError:  # It is being written just now.
                notes[path] = Note(int(path.name.partition("-")[0]))
    return notes


def jobs_of_use(worker: ThisWorker, notes: Iterable[Note]) -> int:
    """How many more would speed the work up. Jobs that never wait are fastest with a processor each."""
    computing = sum(time.monotonic() - note.quick_at < QUICK_LATELY_SECONDS for note in notes)
    if not computing or worker.is_marked(HAS_ROOM):
        return worker.concurrency
    return (PROCESSORS if worker.is_prefork else 2) - computing


def read_stack(path: Path) -> str:
    return path.read_bytes()[HEAD_BYTES:].decode(errors="replace")
