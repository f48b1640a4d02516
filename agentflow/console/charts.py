"""The dashboard's charts: one bar for each stretch of time, linked to the tasks behind it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Aggregate, Count, DateTimeField, DurationField, F, Func, QuerySet, Value
from django.utils import timezone

from agentflow.accounts.actor import Actor
from agentflow.console.filters import tasks_url
from agentflow.pages.templatetags.agentflow import duration
from agentflow.records.models import Checkpoint, Status
from agentflow.records.models.checkpoint import IS_FAILURE
from approvals.models import ApprovalRequest, RequestStatus

# The length of a bar, and how many there are.
PERIODS = {
    "hour": (timedelta(minutes=2), 30),
    "day": (timedelta(hours=1), 24),
    "week": (timedelta(hours=6), 28),
    "month": (timedelta(days=1), 30),
}


class Median(Aggregate):
    template = "percentile_cont(0.5) WITHIN GROUP (ORDER BY %(expressions)s)"
    output_field = DurationField()


@dataclass(frozen=True)
class Bar:
    start: datetime
    # Both in hundredths of the chart.
    x: float
    height: float
    words: str
    url: str


@dataclass(frozen=True)
class Chart:
    title: str
    when: str
    headline: str
    url: str
    peak: str
    bar_width: float
    bars: list[Bar]


class Period:
    def __init__(self, name: str) -> None:
        self.name, (self.step, self.count) = name, PERIODS[name]
        now = timezone.localtime()
        midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
        self.since = midnight + ((now - midnight) // self.step - self.count + 1) * self.step

    def charts(self, actor: Actor) -> list[Chart]:
        approved = actor.rows(ApprovalRequest).filter(status=RequestStatus.APPROVED)
        return [
            self._chart(
                "Completed",
                "completed",
                actor.tasks().filter(status=Status.COMPLETED),
                "ended_at",
                Count("id"),
            ),
            self._chart(
                "Failed at least once",
                "failed",
                actor.rows(Checkpoint).filter(IS_FAILURE),
                "at",
                Count("task", distinct=True),
            ),
            self._chart(
                "Median time to approval",
                "approved",
                approved,
                "closed_at",
                Median(F("closed_at") - F("created_at")),
            ),
        ]

    def _chart(self, title: str, when: str, rows: QuerySet[Any], field: str, measure: Aggregate) -> Chart:
        rows = rows.filter(**{f"{field}__gte": self.since})
        start = Func(
            Value(self.step), F(field), Value(self.since), function="date_bin", output_field=DateTimeField()
        )
        values = dict(
            rows.annotate(start=start).values_list("start").annotate(value=measure).order_by("start")
        )
        peak = max(values.values(), default=0)
        bars = [
            Bar(
                start=start,
                x=(start - self.since) / self.step * 100 / self.count,
                height=max(100 * (value / peak) if peak else 0, 3),
                words=_words(value),
                url=tasks_url(when=when, since=start, until=start + self.step),
            )
            for start, value in values.items()
        ]
        headline = _words(rows.aggregate(value=measure)["value"])
        return Chart(
            title, when, headline, tasks_url(when=when, since=self.since), _words(peak), 80 / self.count, bars
        )


def _words(value: int | timedelta | None) -> str:
    return (
        "\N{EN DASH}" if value is None else duration(value) if isinstance(value, timedelta) else f"{value:,}"
    )
