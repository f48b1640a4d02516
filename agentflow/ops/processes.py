"""Child processes that never outlive the next start, however the last one ended."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import psutil

from agentflow.home import Home

# How long a worker has to finish the steps in flight. One that is killed is settled like any crash.
GRACE_SECONDS = 15


class Children:
    """agentflow commands, each in a session of its own so that Ctrl-C reaches only the parent."""

    def __init__(self, home: Home, environment: Mapping[str, str]) -> None:
        self.home, self.environment = home, environment
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self._births: dict[int, float] = {}

    def stop_leftovers(self) -> bool:
        """Whether the last start on this home was killed before it could stop its children."""
        leftovers = json.loads(self.home.recall("processes") or "[]")
        for pid, born in leftovers:
            with suppress(psutil.Error):
                if abs(psutil.Process(pid).create_time() - born) < 2:
                    end(pid, signal.SIGTERM, 5)
        return bool(leftovers)

    def start(self, name: str, *arguments: str, sockets: Sequence[int] = ()) -> subprocess.Popen[bytes]:
        child = self.running[name] = subprocess.Popen(
            [sys.executable, "-P", "-m", "agentflow", name, *arguments],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            pass_fds=sockets,
            start_new_session=True,
        )
        self._births[child.pid] = psutil.Process(child.pid).create_time()
        self.home.remember(
            "processes", json.dumps([[c.pid, self._births[c.pid]] for c in self.running.values()])
        )
        return child

    def dead(self) -> list[str]:
        names = [name for name, child in self.running.items() if child.poll() is not None]
        for name in names:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.running.pop(name).pid, signal.SIGKILL)
        return names

    def stop(self) -> None:
        self.dead()
        for child in self.running.values():
            end(child.pid, signal.SIGTERM, GRACE_SECONDS)
            child.wait()
        self.dead()
        self.home.remember("processes", "[]")


def end(pid: int, politely: signal.Signals, seconds: float) -> None:
    """Ask a process to stop, and kill it and its descendants if they outstay `seconds` or a Ctrl-C."""
    with suppress(psutil.NoSuchProcess):
        leader = psutil.Process(pid)
        family = [leader, *leader.children(recursive=True)]
        leader.send_signal(politely)
        with suppress(KeyboardInterrupt):
            _wait([leader], seconds)
        for process in _alive(family):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        _wait(family, 5)


def _wait(processes: list[psutil.Process], seconds: float) -> None:
    give_up = time.monotonic() + seconds
    while _alive(processes) and time.monotonic() < give_up:
        time.sleep(0.02)


def _alive(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    alive = []
    for process in processes:
        # In a container, nobody may ever collect an orphan that has exited.
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive
