"""Measures agentflow and its peers on one PostgreSQL with stock settings, and prints the figures.

uv run --group peers python -m tests.benchmarks [speed] [long_task] [slow_actions] [scale]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

import django
import psycopg

from agentflow.home import DATABASE_NAME, DATABASE_USER, Home

PARTS = ("speed", "long_task", "slow_actions", "scale")
SYSTEMS = ("langgraph", "dbos", "agentflow", "agentflow+redis")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--systems", nargs="+", default=SYSTEMS, choices=SYSTEMS)
    parser.add_argument("--processes", nargs="+", type=int, default=(1, 2))
    parser.add_argument("--flows", type=int, default=300, help="in a round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"The parts are {', '.join(PARTS)}, not {unknown.pop()}.")
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from agentflow.ops.postgres import Postgres

    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Home(Path(folder, "home")))
        try:
            server.start()
            bench = Bench(server.home, Path(folder), options)
            for part in options.parts:
                systems = options.systems if part == "speed" else ["agentflow"]
                for system in systems:
                    for processes in options.processes if part == "speed" else [1]:
                        figures = bench.run(part, system, processes)
                        print(
                            f"{part}, {system} x {processes}:",
                            *(f"\n  {value:9.1f}  {name}" for name, value in figures.items()),
                            flush=True,
                        )
        finally:
            server.stop()


class Bench:
    def __init__(self, home, folder, options):
        self.home, self.folder, self.options, self.numbers = home, folder, options, count()

    def run(self, part, system, processes):
        from tests.support.redis import redis_server

        name = f"bench{next(self.numbers)}"
        with psycopg.connect(self.url(DATABASE_NAME), autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
            admin.execute("CHECKPOINT")
        variables = {key: value for key, value in os.environ.items() if not key.startswith("AGENTFLOW_")}
        variables |= {
            "BENCHMARK_FOLDER": str(self.folder),
            "LANGSMITH_TRACING": "false",
            "AGENTFLOW_HOME": str(self.home.path),
            "AGENTFLOW_DATABASE_URL": self.url(name),
            "AGENTFLOW_NOTIFY": "false",
        }
        arguments = [
            part,
            system.removesuffix("+redis"),
            self.url(name),
            processes,
            self.options.flows,
            self.options.rounds,
        ]
        command = [sys.executable, "-m", "tests.benchmarks.measure", *map(str, arguments)]
        if system.endswith("+redis"):
            with redis_server(self.folder) as broker:
                return json.loads(
                    subprocess.check_output(command, env=variables | {"AGENTFLOW_BROKER_URL": broker})
                )
        return json.loads(subprocess.check_output(command, env=variables))

    def url(self, database):
        return (
            f"postgresql://{DATABASE_USER}@/{database}?{urlencode({'host': self.home.sockets, 'port': 5432})}"
        )


if __name__ == "__main__":
    main()
