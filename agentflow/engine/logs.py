"""The thread id in log records, those of an action's own code too."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_thread_id = ContextVar("thread_id", default="")


class WithThreadId(logging.Filter):
    """For a handler. It gives every record a `thread_id`, which is empty outside a task."""

    def filter(self, record: logging.LogRecord) -> bool:
        vars(record).setdefault("thread_id", _thread_id.get())
        return True


@contextmanager
def about(thread_id: str) -> Iterator[None]:
    outside = _thread_id.set(thread_id)
    try:
        yield
    finally:
        _thread_id.reset(outside)
