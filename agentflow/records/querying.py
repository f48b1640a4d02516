import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from django.db import connection

T = TypeVar("T")


def query(run: Callable[[], T]) -> T:
    """Django refuses queries on an event loop, and async actions use files and the store too."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return run()

    def run_and_close() -> T:
        with closing(connection):
            return run()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run_and_close).result()
