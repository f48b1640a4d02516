"""`agentflow up`: start everything in order, keep it running, and stop it in reverse."""

import errno
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPException

from agentflow.home import Home
from agentflow.ops.command import CannotRun
from agentflow.ops.postgres import Postgres, lock_home
from agentflow.ops.processes import Children

DEFAULT_PORT = 8000
READY_SECONDS = 120
# A killed web server's own workers keep its port until they notice.
PORT_RELEASE_SECONDS = 10
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Supervisor:
    def __init__(self, home: Home, port: int, worker_flags: Sequence[str] = ()) -> None:
        self.home, self.port, self.worker_flags = home, port, worker_flags
        self.environment = os.environ | {"AGENTFLOW_HOME": str(home.path)}
        self.children = Children(home, self.environment)
        self.cleanup = ExitStack()
        self.postgres: Postgres | None = None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def prepare(self) -> None:
        """Runs once the database is up, and before the worker and the web server are."""
        self.run_to_end("migrate", "--verbosity=0", "--skip-checks")

    def welcome(self) -> str:
        mail = (
            ""
            if self.environment.get("AGENTFLOW_EMAIL_URL")
            else "No mail is sent until AGENTFLOW_EMAIL_URL is set.\n"
        )
        return (
            f"agentflow is running at {self.url}, with its data in {self.home.path}\n{mail}"
            "To add somebody: agentflow adduser NAME --email ADDRESS --role operator --role approver"
        )

    def run(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.default_int_handler)
        with self.cleanup, suppress(KeyboardInterrupt):
            self.cleanup.enter_context(lock_home(self.home))
            was_killed = self.children.stop_leftovers()
            listener = self._listen(PORT_RELEASE_SECONDS if was_killed else 0).fileno()
            self.home.remember("url", self.url)
            if not self.environment.get("AGENTFLOW_DATABASE_URL"):
                self.postgres = Postgres(self.home)
                self.cleanup.callback(self.postgres.stop)
                self.postgres.start()
            self.cleanup.callback(self.children.stop)
            self.prepare()
            services: dict[str, Callable[[], object]] = {
                "web": lambda: self.children.start("web", f"--bind=fd://{listener}", sockets=[listener]),
                "worker": lambda: self.children.start("worker", *self.worker_flags),
            }
            for start in services.values():
                start()
            self._wait_until_healthy()
            print(f"{self.welcome()}\nCtrl-C stops it.", flush=True)
            self._keep_running(services)

    def run_to_end(self, *command: str) -> None:
        code = self.children.start(*command).wait()
        self.children.dead()
        if code:
            # It has said why.
            raise SystemExit(1)

    def _listen(self, patience: float) -> socket.socket:
        """Taken before anything starts, and kept, so that a restarted web server finds it free."""
        give_up = time.monotonic() + patience
        while True:
            try:
                listener = self.cleanup.enter_context(socket.create_server(("127.0.0.1", self.port)))
            except (OSError, OverflowError) as error:
                busy = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
                if not busy or time.monotonic() >= give_up:
                    problem = "is already in use" if busy else "cannot be used"
                    raise CannotRun(f"Port {self.port} {problem}, so choose another with --port.") from None
                time.sleep(0.1)
            else:
                self.port = listener.getsockname()[1]
                return listener

    def _wait_until_healthy(self) -> None:
        give_up = time.monotonic() + READY_SECONDS
        while time.monotonic() < give_up:
            if dead := self.children.dead():
                raise CannotRun(f"`agentflow {dead[0]}` stopped as it was starting.")
            with (
                suppress(OSError, HTTPException),
                closing(HTTPConnection("127.0.0.1", self.port, timeout=2)) as web,
            ):
                web.request("GET", "/healthz")
                if web.getresponse().status == 200:
                    return
            time.sleep(0.1)
        raise CannotRun(f"The worker and the web server were not ready after {READY_SECONDS} s.")

    def _keep_running(self, services: dict[str, Callable[[], object]]) -> None:
        while True:
            time.sleep(1)
            if self.postgres and self.postgres.process and self.postgres.process.poll() is not None:
                print("PostgreSQL stopped, and is being started again.", file=sys.stderr)
                self.postgres.start()
            for name in self.children.dead():
                print(f"`agentflow {name}` stopped, and is being started again.", file=sys.stderr)
                services[name]()
