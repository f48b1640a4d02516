import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Countdown:
    """An attempt's timeout. Any of the action's threads may stop it."""

    def __init__(self, seconds: float) -> None:
        self._lock = threading.Lock()
        self._left, self._since, self._stops = seconds, 0.0, 1

    @property
    def left(self) -> float:
        with self._lock:
            return self._left_at(time.monotonic())

    def start(self) -> None:
        self._count(-1)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _left_at(self, now: float) -> float:
        return self._left if self._stops else self._left - (now - self._since)

    def _count(self, stops: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._left, self._since = self._left_at(now), now
            self._stops += stops
