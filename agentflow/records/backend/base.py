"""The database backend of agentflow's own settings. A host project keeps its own."""

import os
import threading
import time
from contextlib import suppress
from typing import Any

import psycopg
from django.db.backends.postgresql import base
from psycopg_pool import ConnectionPool, PoolTimeout

WAIT_SECONDS = 10

_thread = threading.local()


class DatabaseWrapper(base.DatabaseWrapper):
    """Django's PostgreSQL backend, with a pool that gets over restarts, failovers and careless threads."""

    # On the monotonic clock. A worker lets an action wait for a connection until the action's timeout.
    wait_until = 0.0

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """The pool's own check would pause ever longer over each connection that a restart has broken."""
        if not self.settings_dict["OPTIONS"].get("pool"):
            return super().get_new_connection(conn_params)
        give_up = max(time.monotonic() + WAIT_SECONDS, self.wait_until)
        if not hasattr(_thread, self.alias):
            setattr(_thread, self.alias, _ClosesWithThread(self))
        # In short tries, because a pool that has lost the server reconnects only when it is asked.
        while time.monotonic() < give_up:
            with suppress(PoolTimeout):
                if _answers(link := super().get_new_connection(conn_params)):
                    return link
                self.pool.putconn(link)  # type: ignore[attr-defined]
        raise PoolTimeout("No database connection came free. All are in use, or the database is down.")

    def close(self) -> None:
        """A session on a standby is not kept, since the same address may soon lead to the new primary."""
        link = self.connection
        flags = ("in_hot_standby", "default_transaction_read_only")
        if link and not link.closed and "on" in map(link.info.parameter_status, flags):
            link.close()
        super().close()


class _ClosesWithThread:
    """A thread that an action starts may end without closing its connection, which the pool would lose."""

    def __init__(self, database: DatabaseWrapper) -> None:
        self.database, self.owner = database, (os.getpid(), threading.get_ident())

    def __del__(self) -> None:
        with suppress(Exception):
            if self.owner == (os.getpid(), threading.get_ident()):
                self.database.close()


def _answers(link: psycopg.Connection[Any]) -> bool:
    try:
        ConnectionPool.check_connection(link)
    except psycopg.Error:
        link.close()
    return not link.closed
