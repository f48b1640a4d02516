"""Triggers, and the base of every model whose status is a fixed lifecycle."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import pgtrigger
from django.db import models

from agentflow.records.rows import Row

# For each status, those from which it can be reached.
Lifecycle = Mapping[str, Sequence[str]]


def append_only() -> list[pgtrigger.Trigger]:
    return [
        pgtrigger.Protect(name="append_only", operation=pgtrigger.Update | pgtrigger.Delete),
        no_truncate(),
    ]


def no_truncate() -> pgtrigger.Trigger:
    return pgtrigger.Trigger(
        name="no_truncate",
        when=pgtrigger.Before,
        operation=pgtrigger.Truncate,
        level=pgtrigger.Statement,
        func="RAISE EXCEPTION 'pgtrigger: Cannot truncate table %', TG_TABLE_NAME;",
    )


def deleting_from(*tables: type[models.Model]) -> AbstractContextManager[None]:
    """For `prune` alone: in this thread, these tables' guards against deletion stand aside."""
    guards = ("append_only", "no_delete")
    names = [
        f"{table._meta.label}:{trigger.name}"
        for table in tables
        for trigger in getattr(table._meta, "triggers", ())
        if trigger.name in guards
    ]
    # With no names, it would switch off every trigger.
    assert names
    ignoring: AbstractContextManager[None] = pgtrigger.ignore(*names)
    return ignoring


def follows(lifecycle: Lifecycle) -> pgtrigger.Trigger:
    """Backs django-fsm, which `update()` and SQL go around."""
    moves = [(str(old), str(new)) for new, sources in lifecycle.items() for old in sources if old != new]
    targets = defaultdict(list)
    for new, sources in lifecycle.items():
        targets["|".join(sources)].append(new)
    legal = "|".join(f"({sources})>({'|'.join(news)})" for sources, news in targets.items())
    # Calling a trigger's function is slow, so it is called only to refuse.
    illegal = f"OLD.status <> NEW.status AND OLD.status || '>' || NEW.status !~ '^({legal})$'"
    trigger = pgtrigger.FSM(
        name="lifecycle", field="status", transitions=moves, condition=pgtrigger.Condition(illegal)
    )
    trigger.operation = pgtrigger.UpdateOf("status")  # type: ignore[no-untyped-call]
    return trigger


def read_only(name: str, *columns: str) -> pgtrigger.Trigger:
    operation = pgtrigger.UpdateOf(*columns)  # type: ignore[no-untyped-call]
    return pgtrigger.ReadOnly(name=name, fields=list(columns), operation=operation)


class HasLifecycle(Row):
    class Meta:
        abstract = True

    def refresh_from_db(
        self, using: str | None = None, fields: Any = None, from_queryset: Any = None
    ) -> None:
        # django-fsm's own way switches protection off for every instance, in every thread.
        names = [field.attname for field in self._meta.concrete_fields] if fields is None else list(fields)
        if "status" in names:
            self.__dict__.pop("status", None)
        super().refresh_from_db(using, names, from_queryset)

    def clean_fields(self, exclude: Any = None) -> None:
        super().clean_fields({*(exclude or ()), "status"})
