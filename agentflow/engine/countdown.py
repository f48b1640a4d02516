import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Time for three rounds of actions that each take the whole of the default timeout.
LONGEST_STOP_SECONDS = 900.0


class Countdown:
    """An attempt's timeout. Any of the action's threads may stop it."""

    def __init__(self, seconds: float) -> None:
        self._lock = threading.Lock()
        self._left, self._since, self._stops = seconds, 0.0, 1
        self._longest, self._latest_end = seconds + LONGEST_STOP_SECONDS, 0.0

    @property
    def left(self) -> float:
        with self._lock:
            return self._left_at(time.monotonic())

    @property
    def spare(self) -> float:
        """For how much longer it may be stopped. Not at all, once it has run out."""
        left = self.left
        return max(self._latest_end - time.monotonic() - left, 0) if left > 0 else 0

    @property
    def stopped_for(self) -> float:
        """Without a break, once it has been started."""
        with self._lock:
            return time.monotonic() - self._since if self._stops else 0

    def end_within(self, seconds: float) -> None:
        """Of its start. This cuts short only its stops, never the timeout itself."""
        self._longest = min(self._longest, seconds)

    def start(self) -> None:
        self._latest_end = time.monotonic() + self._longest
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
            # Only as it stops or goes on, so that `_since` outlasts stops that overlap.
            if 0 in (self._stops, self._stops + stops):
                self._left, self._since = self._left_at(now), now
            self._stops += stops
