"""The flags that `worker` and `up` pass on to Celery, and whether the database can serve them."""

from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

import psycopg

from agentflow.ops.connecting import libpq_parameters

PROCESSES, THREADS = 8, 64
# Beside one for each process: the sweeper's and the broker's.
OTHER_CONNECTIONS = 12

_FREE = """
    SELECT least(
        current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
            - (SELECT count(*) FROM pg_stat_activity WHERE datid IS NOT NULL),
        (SELECT nullif(datconnlimit, -1) - (SELECT count(*) FROM pg_stat_activity WHERE datid = d.oid)
            FROM pg_database d WHERE datname = current_database()),
        (SELECT nullif(rolconnlimit, -1) - (SELECT count(*) FROM pg_stat_activity WHERE usesysid = r.oid)
            FROM pg_roles r WHERE rolname = session_user)
    ) + 1
"""


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def add_worker_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--concurrency",
        type=positive,
        help=f"actions run at once: {PROCESSES}, or {THREADS} on threads",
    )
    parser.add_argument(
        "-Q", "--queues", help="with commas between them; by default, all that its actions name"
    )
    parser.add_argument(
        "-P", "--pool", choices=["prefork", "threads"], help="threads suit many slow network calls"
    )


def as_flags(options: dict[str, Any]) -> list[str]:
    return [f"--{name}={options[name]}" for name in ("concurrency", "queues", "pool") if options[name]]


def why_too_many(processes: int) -> str:
    """Nothing if they fit, or if the database is down, which must not keep a worker from starting."""
    try:
        with psycopg.connect(**libpq_parameters()) as database:
            [[free]] = database.execute(_FREE)
    except psycopg.OperationalError:
        return ""
    if (needed := processes + OTHER_CONNECTIONS) <= free:
        return ""
    fewer = f"--concurrency {free - OTHER_CONNECTIONS} or less, " * (free > OTHER_CONNECTIONS)
    return (
        f"A worker with {processes} processes needs {needed} database connections, and {free} are free. "
        f"Use {fewer}--pool threads for many slow network calls, or a higher max_connections in PostgreSQL."
    )
