"""Spans laid out in time. The idle time between attempts is left out, or a day's wait would hide them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from agentflow.pages.abridging import abridge
from agentflow.records.models import OutsideSpan, Span, Task
from approvals.outside.commissions import outside_spans

MAX_SPANS = 300
MAX_TRACEBACK = 6000
MAX_INDENT = 6


AnySpan = Span | OutsideSpan


@dataclass(frozen=True)
class Row:
    span: AnySpan
    depth: int
    length: timedelta
    # In hundredths of the whole.
    x: float
    width: float
    attributes: Any
    traceback: str


def own_waterfall(task: Task, attempts: list[Span]) -> list[Row]:
    """`attempts` are spans with no parent, oldest first."""
    children: dict[Any, list[AnySpan]] = defaultdict(list)
    inner = task.spans.filter(trace_id__in=[span.trace_id for span in attempts]).exclude(parent_id=None)
    for span in inner.order_by("started_at")[:MAX_SPANS]:
        children[span.parent_id].append(span)
    return _lay_out(attempts, children)


def outside_waterfall(task: Task) -> list[Row]:
    """Of the latest spans. One whose parent has not come, or began after it, stands by itself."""
    roots, seen = list[AnySpan](), dict[str, int]()
    children: dict[Any, list[AnySpan]] = defaultdict(list)
    for span in reversed(outside_spans(task).order_by("-started_at", "ended_at")[:MAX_SPANS]):
        (children[seen[span.parent_ref]] if span.parent_ref in seen else roots).append(span)
        seen[span.ref] = span.pk
    return _lay_out(roots, children)


def _lay_out(roots: Sequence[AnySpan], children: dict[Any, list[AnySpan]]) -> list[Row]:
    total = sum((span.ended_at - span.started_at for span in roots), timedelta(microseconds=1))

    def rows(span: AnySpan, depth: int, offset: timedelta) -> Iterator[Row]:
        length, attributes = span.ended_at - span.started_at, dict(span.attributes)
        traceback = str(attributes.pop("traceback", ""))[-MAX_TRACEBACK:]
        width = min(max(100 * (length / total), 0.4), 100)
        x = min(100 * (offset / total), 100 - width)
        yield Row(span, min(depth, MAX_INDENT), length, x, width, abridge(attributes, 1000), traceback)
        for child in children[span.pk]:
            yield from rows(child, depth + 1, offset + (child.started_at - span.started_at))

    found, elapsed = list[Row](), timedelta()
    for root in roots:
        found += rows(root, 0, elapsed)
        elapsed += root.ended_at - root.started_at
    return found
