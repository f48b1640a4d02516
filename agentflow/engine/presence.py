"""A worker's sign of life, and the proof that another has ended.

A worker holds an advisory lock on a connection of its own. If the lock is free and the server has not
restarted, the process is gone. After a restart that proves nothing, since a frozen worker has no
connection either; then only a worker that can see its process id can tell.
"""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import psutil
import psycopg
from django.db import connection

from agentflow.engine.attempt import lease_seconds
from agentflow.machine.actions import registry
from agentflow.records.encryption import key_mark
from agentflow.records.models import Task, Worker

# The first half of each advisory lock's key; the second is the worker's id.
LOCK_CLASS = 0x61666C77

# Statistics are reset by crash recovery, which drops every connection without restarting the postmaster.
_DATABASE_RUN = (
    "(SELECT concat(extract(epoch FROM pg_postmaster_start_time()), ' ', extract(epoch FROM stats_reset)) "
    "FROM pg_stat_bgwriter)"
)
_WORKERS, _TASKS = Worker._meta.db_table, Task._meta.db_table


class Presence:
    """Used from one thread. Any call may raise `psycopg.Error`; the next one reconnects."""

    def __init__(self) -> None:
        self._space = _process_space()
        worker = Worker(host=socket.gethostname(), pid=os.getpid(), process_space=self._space)
        worker.actions, worker.key_mark = sorted(registry), key_mark()
        worker.save()
        self.worker_id = worker.pk
        self._parameters: dict[str, Any] = connection.get_connection_params() | {"autocommit": True}
        self._connection: psycopg.Connection[Any] | None = None

    def beat(self) -> None:
        self._execute(
            f"UPDATE {_WORKERS} SET seen_at = now(), gone_at = NULL, database_run = {_DATABASE_RUN} "
            "WHERE id = %s",
            [self.worker_id],
        )

    def renew(self, leases: dict[UUID, UUID]) -> None:
        """Tokens by task id. A task that is locked is about to be written, and is left for next time."""
        self._execute(
            f"UPDATE {_TASKS} SET lease_until = now() + %s * interval '1 second' WHERE id IN "
            f"(SELECT id FROM {_TASKS} WHERE id = ANY(%s) AND lease_token = ANY(%s) "
            "FOR NO KEY UPDATE SKIP LOCKED)",
            [lease_seconds(), list(leases), list(leases.values())],
        )

    def notice_departures(self) -> None:
        neighbours = self._execute(
            f"SELECT id, pid FROM {_WORKERS} WHERE gone_at IS NULL AND process_space = nullif(%s, '')",
            [self._space],
        )
        ended = [worker_id for worker_id, pid in neighbours.fetchall() if _has_ended(pid)]
        self._execute(
            f"UPDATE {_WORKERS} SET gone_at = now() WHERE gone_at IS NULL AND (id = ANY(%s::bigint[]) OR "
            f"(database_run = {_DATABASE_RUN} AND id NOT IN (SELECT objid::bigint FROM pg_locks WHERE "
            "locktype = 'advisory' AND classid = %s AND database = "
            "(SELECT oid FROM pg_database WHERE datname = current_database()))))",
            [ended, LOCK_CLASS],
        )

    def leave(self) -> None:
        """A promise that none of this worker's attempts is still running."""
        with suppress(psycopg.Error):
            self._execute(f"UPDATE {_WORKERS} SET gone_at = now() WHERE id = %s", [self.worker_id])
        if self._connection:
            self._connection.close()

    def _execute(self, sql: str, parameters: list[Any]) -> psycopg.Cursor[Any]:
        if self._connection is None or self._connection.closed:
            self._connection = psycopg.connect(**self._parameters)
            self._connection.execute("SELECT pg_advisory_lock_shared(%s, %s)", [LOCK_CLASS, self.worker_id])
            self.beat()
        return self._connection.execute(sql, parameters)


def _process_space() -> str:
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.geteuid()}"
    return ""


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
