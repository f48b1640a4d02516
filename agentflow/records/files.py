"""Immutable files, addressed by their SHA-256."""

import asyncio
import hashlib
import mimetypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

from django.db import connection

from agentflow.machine.errors import Invalid, NotFound, TooLarge
from agentflow.machine.files import File
from agentflow.records.models import StoredFile

MAX_FILE_BYTES = 50 * 1024 * 1024

T = TypeVar("T")


def save_file(name: str, content: bytes | str) -> File:
    data = content.encode() if isinstance(content, str) else bytes(memoryview(content))
    if not 0 < len(name) <= 255 or not name.isprintable() or "/" in name:
        raise Invalid(f"{name[:300]!r} is not a file name: use up to 255 printable characters and no slash.")
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"{name} is {len(data):,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
    stored = StoredFile(sha256=hashlib.sha256(data).hexdigest(), content=data)
    _query(lambda: StoredFile.objects.bulk_create([stored], ignore_conflicts=True))
    return File(name, stored.sha256, len(data), mimetypes.guess_type(name)[0] or File.content_type)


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
