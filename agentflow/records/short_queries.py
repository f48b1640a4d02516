"""Queries for the store and for files, which actions make from any thread or event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from typing import TypeVar

from asgiref.sync import sync_to_async
from django.db import connection

T = TypeVar("T")


def query(run: Callable[[], T]) -> T:
    """It uses the thread's connection if there is one, and otherwise gives back the one that it opens."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        if connection.connection:
            return run()
        with closing(connection):
            return run()
    # Django refuses queries on an event loop, so this goes to the thread on which the ORM's would run.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, asyncio.run, sync_to_async(query)(run)).result()
