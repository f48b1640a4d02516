"""How many attempts at one action may run at once, and how often one may start."""

import re
from dataclasses import dataclass
from functools import cached_property

from agentflow.machine.data.durations import to_seconds
from agentflow.machine.errors import Invalid

MOST = 1_000_000
LONGEST_PERIOD = 86400


@dataclass(frozen=True)
class Limits:
    concurrency: int | None = None
    # Such as "30/m" or "5/10s": at most that many starts in any period of that length.
    rate: str = ""

    def __post_init__(self) -> None:
        if self.concurrency is not None and not (
            type(self.concurrency) is int and 0 < self.concurrency <= MOST
        ):
            raise Invalid(f"concurrency must be a whole number from 1 to {MOST:,}.")
        if self.rate != "" and self.starts_per_period is None:
            raise Invalid(
                "rate must be a number of starts and a period of up to a day, such as 5/s, 30/m or 100/15m."
            )

    def __bool__(self) -> bool:
        return bool(self.concurrency or self.rate)

    @cached_property
    def starts_per_period(self) -> tuple[int, float] | None:
        """The period is in seconds."""
        found = re.fullmatch(r" *([0-9]{1,7}) */ *([0-9]{0,5}) *([^\W\d_]{1,12}) *", str(self.rate)[:41])
        try:
            count, seconds = (int(found[1]), to_seconds(f"{found[2] or 1}{found[3]}")) if found else (0, 0)
        except ValueError:
            return None
        return (count, seconds) if 0 < count <= MOST and 0 < seconds <= LONGEST_PERIOD else None
