"""A private PostgreSQL in a home: no TCP port, and a socket that only its owner can reach."""

import fcntl
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from django.core.management import call_command
from django.db import connection

from agentflow.home import DATABASE_NAME, DATABASE_USER, Home
from agentflow.ops.binaries import as_account, find_binaries, server_account
from agentflow.ops.command import CannotRun
from agentflow.ops.processes import end

# Crash recovery of a busy database can take this long.
START_SECONDS = 120
# The backends of a killed server hold its shared memory until they notice.
ORPHAN_SECONDS = 15
# Not C, under which case-insensitive search knows only ASCII.
LOCALE = "C.UTF-8" if sys.platform == "linux" else "en_US.UTF-8"


class Postgres:
    """The caller holds the home's lock, so any server found running there is a leftover."""

    def __init__(self, home: Home, **options: str) -> None:
        self.home, self.options, self.log = home, options, home.path / "postgres.log"
        self.account = server_account(home.data)
        major = home.recall("postgres/PG_VERSION")
        self.binaries = find_binaries(int(major) if major else None, self.account)
        self.process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.home.create()
        self._stop_leftover()
        self._make_socket_folder()
        if not self.home.has_database:
            self._initialise()
        options = {"listen_addresses": "", "unix_socket_directories": self.home.sockets, **self.options}
        began = time.monotonic()
        while True:
            self.process = self._run("postgres", self.home.data, *(f"--{k}={v}" for k, v in options.items()))
            if self._wait_until_ready(self.process):
                return
            log = self.log.read_text(errors="replace").splitlines()[-5:]
            if not any("still in use" in line for line in log) or time.monotonic() - began > ORPHAN_SECONDS:
                raise self._failure("start")
            time.sleep(0.5)

    def stop(self) -> None:
        if self.process:
            end(self.process.pid, signal.SIGINT, 60)
            self.process.wait()
            self.process = None
            shutil.rmtree(self.home.sockets, ignore_errors=True)

    def _stop_leftover(self) -> None:
        with suppress(psutil.Error, ValueError):
            pid = int(self.home.recall("postgres/postmaster.pid").partition("\n")[0])
            # After a reboot that number can be anybody's.
            if psutil.Process(pid).name() == "postgres" and psutil.Process(pid).cwd() == str(self.home.data):
                end(pid, signal.SIGINT, 60)
        (self.home.data / "postmaster.pid").unlink(missing_ok=True)

    def _make_socket_folder(self) -> None:
        folder = self.home.sockets
        with suppress(FileNotFoundError):
            found, ours = folder.lstat(), (os.geteuid(), self.account.pw_uid if self.account else None)
            if found.st_uid not in ours or not stat.S_ISDIR(found.st_mode):
                raise CannotRun(f"{folder} is needed for the database's socket but belongs to another user.")
            shutil.rmtree(folder)
        self._make_private(folder)

    def _initialise(self) -> None:
        """Beside its final place, so that an interrupted first start leaves no half-made database."""
        draft = self.home.data.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        self._make_private(draft)
        options = (f"--username={DATABASE_USER}", "--auth=trust", "--encoding=UTF8", f"--locale={LOCALE}")
        self.process = self._run("initdb", draft, *options)
        if self.process.wait():
            raise self._failure("set up its files")
        draft.rename(self.home.data)

    def _make_private(self, folder: Path) -> None:
        folder.mkdir(mode=0o700)
        if self.account:
            os.chown(folder, self.account.pw_uid, self.account.pw_gid)

    def _run(self, program: str, data: Path, *arguments: str) -> subprocess.Popen[bytes]:
        # A home of root's stays closed to the server's account, which is handed its one folder, open.
        folder = os.open(data, os.O_RDONLY)
        path = f"/proc/self/fd/{folder}" if self.account and sys.platform == "linux" else data
        try:
            with self.log.open("ab") as log:
                return subprocess.Popen(
                    [self.binaries / program, "-D", path, *arguments],
                    stdout=log,
                    stderr=log,
                    pass_fds=[folder],
                    start_new_session=True,
                    **as_account(self.account),
                )
        finally:
            os.close(folder)

    def _wait_until_ready(self, server: subprocess.Popen[bytes]) -> bool:
        give_up = time.monotonic() + START_SECONDS
        where = {"host": str(self.home.sockets), "port": "5432", "user": DATABASE_USER, "dbname": "postgres"}
        while server.poll() is None and time.monotonic() < give_up:
            with (
                suppress(psycopg.OperationalError),
                psycopg.connect(psycopg.conninfo.make_conninfo(**where), autocommit=True) as admin,
            ):
                if not admin.execute(
                    "SELECT 1 FROM pg_database WHERE datname = %s", [DATABASE_NAME]
                ).fetchone():
                    admin.execute(f"CREATE DATABASE {DATABASE_NAME}")
                return True
            time.sleep(0.05)
        return False

    def _failure(self, doing: str) -> CannotRun:
        return CannotRun(f"PostgreSQL could not {doing}, and {self.log} says why.")


@contextmanager
def lock_home(home: Home) -> Iterator[None]:
    with ExitStack() as held:
        try:
            home.create()
            fcntl.flock(held.enter_context((home.path / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            at = f" at {url}" if (url := home.recall("url")) else ""
            raise CannotRun(
                f"agentflow is already running in {home.path}{at}, so stop it or set another AGENTFLOW_HOME."
            ) from None
        except OSError as error:
            raise CannotRun(
                f"{home.path} cannot be used ({error.strerror}), so set another AGENTFLOW_HOME."
            ) from None
        yield


@contextmanager
def throwaway(home: Home, fsync: bool = False) -> Iterator[Postgres]:
    """For tests: a migrated database in the home that this process's settings name."""
    server = Postgres(home, fsync="on" if fsync else "off")
    try:
        server.start()
        call_command("migrate", verbosity=0)
        yield server
    finally:
        connection.close()
        connection.close_pool()  # type: ignore[attr-defined]
        server.stop()
