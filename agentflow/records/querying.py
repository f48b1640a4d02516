"""Which pool a thread's connection comes from, and queries that keep none."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, TypeVar

from django.db import DEFAULT_DB_ALIAS, OperationalError, connection, connections, transaction
from psycopg.errors import LockNotAvailable

# A write waits this long for a lock, and then gives its connection back for a while.
LOCK_TIMEOUT, PAUSE_SECONDS = "20ms", 0.1

T = TypeVar("T")


class Pool(Protocol):
    """What Django asks of one. A connection goes back to its own pool by itself."""

    def open(self) -> None: ...

    def getconn(self) -> Any: ...


# Where `query` borrows a connection. Unlike a thread's choice of pool, it reaches an action's event loop.
_lender: ContextVar[Pool | None] = ContextVar("lender", default=None)
# In a worker, for the threads that actions start.
lender_of_last_resort: list[Pool] = []


@contextmanager
def drawing_on(pool: Pool | None) -> Iterator[None]:
    """For the connections that this thread opens meanwhile. None changes nothing."""
    database: Any = connections[DEFAULT_DB_ALIAS]
    before = database._connection_pools
    # Django has no setting for this. The attribute hides its class's, which has the project's pools.
    database._connection_pools = {DEFAULT_DB_ALIAS: pool} if pool else before
    try:
        yield
    finally:
        database._connection_pools = before


@contextmanager
def queries_drawing_on(pool: Pool) -> Iterator[None]:
    outside = _lender.set(pool)
    try:
        yield
    finally:
        _lender.reset(outside)


def query(run: Callable[[], T], writes: bool = False) -> T:
    """For files and the store. It joins the thread's connection if there is one, and else keeps none."""
    pool = _lender.get() or next(iter(lender_of_last_resort), None)
    briefly = partial(_taking_turns if pool and writes else _briefly, run, pool)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return run() if connection.connection else briefly()
    # Django refuses queries on an event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(briefly).result()


def _briefly(run: Callable[[], T], pool: Pool | None) -> T:
    with drawing_on(pool), closing(connection):
        return run()


def _taking_turns(write: Callable[[], T], pool: Pool | None) -> T:
    """A `database` action keeps its locks to its end, and those who queue for them must not fill the pool."""

    @transaction.atomic
    def impatiently() -> T:
        with connection.cursor() as cursor:
            cursor.execute("SELECT set_config('lock_timeout', %s, true)", [LOCK_TIMEOUT])
        return write()

    while True:
        try:
            return _briefly(impatiently, pool)
        except OperationalError as error:
            if not isinstance(error.__cause__, LockNotAvailable):
                raise
        time.sleep(PAUSE_SECONDS)
