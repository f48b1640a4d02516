"""Queries for the store and for files, which actions make from any thread or event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections

T = TypeVar("T")

_from_event_loops = threading.Semaphore(4)


def query(run: Callable[[], T]) -> T:
    """It uses the thread's connection if there is one, and otherwise gives back the one that it opens."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        if connection.connection:
            return run()
        with closing(connection):
            return run()
    # Django refuses queries on an event loop.
    with _from_event_loops, ThreadPoolExecutor(1) as thread:
        return thread.submit(_outside_the_pool, run).result()


def _outside_the_pool(run: Callable[[], T]) -> T:
    """An async action that has used the ORM holds a connection, and all of the pool's may be held so."""
    own = connections[DEFAULT_DB_ALIAS] = connection.copy()
    own.settings_dict["OPTIONS"].pop("pool", None)
    with closing(own):
        return run()
