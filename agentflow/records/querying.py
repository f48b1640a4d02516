"""Which pool a thread's connection comes from, and queries that keep none."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections

T = TypeVar("T")


class Pool(Protocol):
    """What Django asks of one. A connection goes back to its own pool by itself."""

    def open(self) -> None: ...

    def getconn(self) -> Any: ...


# Where `query` borrows a connection. Unlike a thread's choice of pool, it reaches an action's event loop.
_lender: ContextVar[Pool | None] = ContextVar("lender", default=None)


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


def query(run: Callable[[], T]) -> T:
    """For files and the store. It joins the thread's connection if there is one, and else keeps none."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return run() if connection.connection else _briefly(run, _lender.get())
    # Django refuses queries on an event loop.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_briefly, run, _lender.get()).result()


def _briefly(run: Callable[[], T], pool: Pool | None) -> T:
    with drawing_on(pool), closing(connection):
        return run()
