"""The limit on an evaluation. It counts steps and not time, so every machine stops at the same place."""

MAX_STEPS = 2_000_000
# This many characters, or items that are only copied, count as one step.
BULK = 16


class TooMuchWork(Exception):
    pass


class Work:
    def __init__(self) -> None:
        self._left: float = MAX_STEPS

    def spend(self, steps: float) -> None:
        self._left -= steps
        if self._left < 0:
            raise TooMuchWork
