"""Finding the spans that an agent running elsewhere has sent for a thread."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from agentflow.machine.values import digest
from agentflow.records.models import OutsideSpan


def stored_name(name: str) -> str:
    """An id or a thread's name as a column can hold it. Different ones stay different."""
    return name if len(name) <= 200 and name.isprintable() else digest(name)


def on_threads(threads: Iterable[str], senders: Iterable[Any]) -> QuerySet[OutsideSpan]:
    traces = OutsideSpan.objects.filter(thread__in=threads, sender__in=senders).exclude(thread="")
    same_sender = traces.filter(trace_ref=OuterRef("trace_ref"), sender=OuterRef("sender"))
    return OutsideSpan.objects.filter(
        Exists(same_sender), trace_ref__in=traces.values("trace_ref"), thread=""
    )
