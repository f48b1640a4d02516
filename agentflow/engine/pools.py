"""A worker's connections. Slow actions can use up the project's pool, so nothing else depends on it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from django.db import DEFAULT_DB_ALIAS, DatabaseError, InterfaceError, connections
from psycopg_pool import ConnectionPool, PoolTimeout

from agentflow.engine.countdown import Countdown
from agentflow.records.querying import drawing_on, lender_of_last_resort, queries_drawing_on

# The claimer, the scribe, and mail and webhooks on their way keep one each. The rest are held for moments.
FOR_THE_ENGINE = 8
# And for files. Not the engine's, since a write to the store may wait on a `database` action's lock.
FOR_THE_STORE = 4
TRY_SECONDS = 0.5
WARN_SECONDS = 10

logger = logging.getLogger(__name__)


class Pools:
    """In a project with no pool there are none, and each thread connects by itself."""

    def __init__(self) -> None:
        database: Any = connections[DEFAULT_DB_ALIAS]
        self._reserve: ConnectionPool | None = None
        if database.pool:
            self._reserve = _pool_like(database, FOR_THE_ENGINE)
            self._for_orm, self._for_store = _Line(database.pool), _Line(_pool_like(database, FOR_THE_STORE))
            lender_of_last_resort.append(self._for_store.pool)

    def start_thread(self, name: str, work: Callable[[], None]) -> threading.Thread:
        """One of the engine's own."""

        def run() -> None:
            with drawing_on(self._reserve):
                work()

        thread = threading.Thread(target=run, name=f"agentflow-{name}", daemon=True)
        thread.start()
        return thread

    @contextmanager
    def lending(self, countdown: Countdown) -> Iterator[None]:
        """Around an action. It has no connection until it asks for one."""
        let_go_of_connection()
        with ExitStack() as meanwhile:
            if self._reserve:
                meanwhile.enter_context(drawing_on(_Ticket(self._for_orm, countdown)))
                meanwhile.enter_context(queries_drawing_on(_Ticket(self._for_store, countdown)))
            meanwhile.callback(let_go_of_connection)
            yield


def _pool_like(database: Any, size: int) -> Any:
    twin = database.copy()
    options = twin.settings_dict["OPTIONS"]
    given = {} if options["pool"] is True else options["pool"]
    options["pool"], twin._connection_pools = given | {"min_size": 1, "max_size": size}, {}
    return twin.pool


class _Line:
    """Actions wait their turn for a pool. To fail one instead would leave its effect in doubt."""

    def __init__(self, pool: ConnectionPool) -> None:
        self.pool, self._front, self._warned_at = pool, threading.Lock(), 0.0

    def wait(self, seconds: float) -> Any:
        """It makes one try, however few the seconds."""
        began = time.monotonic()
        with ExitStack() as in_front:
            if self._front.acquire(timeout=seconds):
                in_front.callback(self._front.release)
            while True:
                # In short tries, because a pool that has lost the server reconnects only when it is asked.
                with suppress(PoolTimeout):
                    return self.pool.getconn(TRY_SECONDS)
                if (now := time.monotonic()) - began > seconds:
                    raise PoolTimeout(f"No connection came free in {now - began:.0f} s. {self._why}")
                if now - max(began, self._warned_at) > WARN_SECONDS:
                    self._warned_at = now
                    logger.warning("An action has waited %d s for a connection. %s", now - began, self._why)

    @property
    def _why(self) -> str:
        return f"Other actions hold all {self.pool.max_size}, or the database is down."


@dataclass(frozen=True)
class _Ticket:
    """A pool as one attempt sees it."""

    line: _Line
    countdown: Countdown

    def __getattr__(self, name: str) -> Any:
        return getattr(self.line.pool, name)

    def getconn(self) -> Any:
        with self.countdown.stopped():
            return self.line.wait(self.countdown.spare)


def let_go_of_connection() -> None:
    database = connections[DEFAULT_DB_ALIAS]
    if database.connection and not database.in_atomic_block:
        with suppress(DatabaseError, InterfaceError):
            database.close()
