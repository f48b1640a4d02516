"""Immutable files, addressed by their SHA-256."""

import asyncio
import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from django.db import connection

from agentflow.machine.errors import Invalid, NotFound
from agentflow.machine.files import File, describe
from agentflow.records.models import StoredFile

T = TypeVar("T")


def save_file(name: str, content: bytes | str) -> File:
    file, data = describe(name, content)
    _query(lambda: StoredFile.objects.bulk_create([StoredFile(file.sha256, data)], ignore_conflicts=True))
    return file


def read_file(sha256: str) -> bytes:
    stored = _query(StoredFile.objects.filter(pk=sha256).first) if sha256.isalnum() else None
    if stored is None:
        raise NotFound(f"No file has the SHA-256 {sha256!r}.")
    content = bytes(stored.content)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise Invalid(f"The stored file {sha256} has been altered.")
    return content


def _query(run: Callable[[], T]) -> T:
    """Django refuses queries on an event loop, and an async action uses files like any other."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return run()

    def run_and_close() -> T:
        with closing(connection):
            return run()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run_and_close).result()
