"""Each system runs in processes of its own, on a database of its own."""

import json
import os
import signal
import statistics
import subprocess
import sys
from contextlib import ExitStack
from itertools import count
from urllib.parse import urlencode

import psycopg

from agentflow.home import DATABASE_NAME, DATABASE_USER, Home
from agentflow.ops.demo.mailbox import serving
from agentflow.ops.postgres import Postgres
from tests.support.redis import redis_server


class Sink:
    async def handle_DATA(self, *_):
        return "250 OK"


class Bench(ExitStack):
    def __init__(self, folder, options):
        super().__init__()
        self.home, self.folder, self.options, self.numbers = Home(folder / "home"), folder, options, count()

    def alone(self, part):
        self._start_postgres()
        print(f"{part}:")
        for name, value in (
            self._start("agentflow+threads" if part == "slow_actions" else "agentflow", 1).ask(part).items()
        ):
            print(f"{value:10.1f}  {name}", flush=True)

    def race(self):
        """The systems take turns, a round each, so that a machine whose speed varies favours none."""
        entries = [
            (system, n)
            for system in self.options.systems
            for n in self.options.processes[: 1 if "+" in system else None]
        ]
        # The one setting that is not stock, since all of them are connected at once.
        self._start_postgres(max_connections=str(60 * len(entries)))
        systems = {entry: self._start(*entry) for entry in entries}
        before = {entry: system.ask("warm_up") for entry, system in systems.items()}
        rounds = [
            {entry: system.ask("round") for entry, system in systems.items()}
            for _ in range(self.options.rounds)
        ]
        print(f"{'speed:':17} processes   flows/s (range)   ms to next step   KB/flow   s behind")
        for entry, system in systems.items():
            rates = [each[entry]["rate"] for each in rounds]
            latency = statistics.median(ms for each in rounds for ms in each[entry]["latencies"])
            size = (system.ask("size") - before[entry]) / sum(each[entry]["flows"] for each in rounds)
            behind = statistics.median(each[entry]["behind"] for each in rounds)
            spread = f"({min(rates):.0f} to {max(rates):.0f})"
            print(
                f"{entry[0]:17} {entry[1]:9} {statistics.median(rates):6.1f} {spread:12} {latency:16.1f} {size / 1000:9.1f} {behind:10.1f}",
                flush=True,
            )

    def _start_postgres(self, **options):
        server = Postgres(self.home, **options)
        self.callback(server.stop)
        server.start()

    def _start(self, system, processes):
        name = f"bench{next(self.numbers)}"
        (folder := self.folder / name).mkdir()
        with psycopg.connect(self._url(DATABASE_NAME), autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        variables = os.environ | {
            "BENCHMARK_FOLDER": str(folder),
            "BENCHMARK_POOL": "threads" if "+threads" in system else "prefork",
            "LANGSMITH_TRACING": "false",
            "AGENTFLOW_HOME": str(self.home.path),
            "AGENTFLOW_DATABASE_URL": self._url(name),
            "AGENTFLOW_BROKER_URL": self.enter_context(redis_server(folder)) if "+redis" in system else "",
            "AGENTFLOW_NOTIFY": str("+mail" in system),
            "AGENTFLOW_EMAIL_URL": f"smtp://127.0.0.1:{self.enter_context(serving(Sink()))}"
            * ("+mail" in system),
        }
        arguments = [
            system.partition("+")[0],
            self._url(name),
            processes,
            self.options.flows,
            self.options.rounds,
        ]
        started = System(arguments, variables)
        self.callback(started.end)
        started.ask("size")
        return started

    def _url(self, database):
        return (
            f"postgresql://{DATABASE_USER}@/{database}?{urlencode({'host': self.home.sockets, 'port': 5432})}"
        )


class System:
    """A driver and its workers. They are frozen between turns, so that their polling costs no other system."""

    def __init__(self, arguments, variables):
        command = [sys.executable, "-m", "tests.benchmarks.measure", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(command, env=variables, start_new_session=True, **pipes)

    def ask(self, what):
        os.killpg(self.process.pid, signal.SIGCONT)
        print(what, file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        os.killpg(self.process.pid, signal.SIGSTOP)
        return answer

    def end(self):
        os.killpg(self.process.pid, signal.SIGCONT)
        self.process.communicate()
        assert self.process.returncode == 0
