"""Spans laid out in time. The idle time between attempts is left out, or a day's wait would hide them all."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from agentflow.pages.abridging import abridge
from agentflow.records.models import Span, Task

MAX_SPANS = 300
MAX_TRACEBACK = 6000
MAX_INDENT = 6


@dataclass(frozen=True)
class Row:
    span: Span
    depth: int
    length: timedelta
    # In hundredths of the whole.
    x: float
    width: float
    attributes: Any
    traceback: str


def waterfall(task: Task, attempts: list[Span]) -> list[Row]:
    """`attempts` are spans with no parent, oldest first."""
    children: dict[UUID | None, list[Span]] = defaultdict(list)
    inner = task.spans.filter(trace_id__in=[span.trace_id for span in attempts]).exclude(parent_id=None)
    for span in inner.order_by("started_at")[:MAX_SPANS]:
        children[span.parent_id].append(span)
    total = sum((span.ended_at - span.started_at for span in attempts), timedelta(microseconds=1))

    def rows(span: Span, depth: int, offset: timedelta) -> Iterator[Row]:
        length, attributes = span.ended_at - span.started_at, dict(span.attributes)
        traceback, width = (
            str(attributes.pop("traceback", ""))[-MAX_TRACEBACK:],
            max(100 * length / total, 0.4),
        )
        x = min(100 * offset / total, 100 - width)
        yield Row(span, min(depth, MAX_INDENT), length, x, width, abridge(attributes, 1000), traceback)
        for child in children[span.pk]:
            yield from rows(child, depth + 1, offset + (child.started_at - span.started_at))

    found, elapsed = list[Row](), timedelta()
    for attempt in attempts:
        found += rows(attempt, 0, elapsed)
        elapsed += attempt.ended_at - attempt.started_at
    return found
