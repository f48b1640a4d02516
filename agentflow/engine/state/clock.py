"""The database's clock, which is the only one that leases, deadlines and backoffs use."""

import time
from datetime import UTC, datetime, timedelta

from django.db.models import DateTimeField, Func


class ClockTimestamp(Func):
    """Unlike now(), it does not stand still during a transaction."""

    template = "clock_timestamp()"
    output_field = DateTimeField()


class Clock:
    """One reading of the database's clock, carried forward without asking again. It errs early."""

    # Set only while the demo plays the day before its first start.
    behind = timedelta()

    def __init__(self, reading: datetime) -> None:
        self.reading, self._taken = reading.astimezone(UTC) - self.behind, time.monotonic()

    def now(self) -> datetime:
        return self.after(0)

    def after(self, seconds: float) -> datetime:
        return self.reading + timedelta(seconds=time.monotonic() - self._taken + seconds)
