"""A step's write: the rows that it adds and changes, which are stored whole or not at all."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model
from pydantic_core import to_json

from agentflow.engine.state.statement import SEEN, Part, sql_for
from agentflow.machine.data.values import Data
from agentflow.records import prepared
from agentflow.records.fields import Hash, JSONText
from agentflow.records.models import Effect, LimitedAttempt, Task

M = TypeVar("M", bound=Model)

# Characters of JSON that a kept cursor may go on holding.
SMALL = 20_000


class Fenced(Exception):
    """The task is no longer as this writer last saw it. Nothing was written."""


class Write:
    """Collects new rows, and notices assignments to the rows that it tracks.

    A JSON field counts as changed when it is assigned, so its value is never modified in place.
    """

    def __init__(self, task: Task, is_locked: bool = False) -> None:
        # With `is_locked`, the writer holds the task's lock in a transaction. A step's write does not.
        self.task, self.is_locked = task, is_locked
        self.new: list[Model] = []
        # Each row that was read, with its fields as they were then.
        self._tracked: list[tuple[Model, dict[str, Any]]] = []
        # By model and primary key, which is quicker than Django's own hash.
        self._instances: dict[tuple[type[Model], Any], Any] = {}
        if not task._state.adding:
            self.track(task)

    def add(self, *rows: Model) -> None:
        self.new += rows
        for row in rows:
            self._instances[type(row), row.pk] = row

    def track(self, row: M) -> M:
        """The one instance of this row that the write will look at."""
        if (key := (type(row), row.pk)) not in self._instances:
            self._instances[key] = row
            self._tracked.append((row, dict(vars(row))))
        known: M = self._instances[key]
        return known

    def rows(self, model: type[M]) -> list[M]:
        tracked = [row for row, _ in self._tracked if isinstance(row, model)]
        return tracked + [row for row in self.new if isinstance(row, model)]

    def stored(self, name: str) -> Any:
        """A field of the task as the database has it."""
        return self._tracked[0][1][name]

    @property
    def pending(self) -> bool:
        return bool(self.new) or any(_changed(*each) for each in self._tracked)

    def store(self) -> None:
        """Raises `Fenced` if the task is no longer as it was read."""
        task = self.task
        rows: list[Any] = []
        is_new = task._state.adding
        names = _columns(Task) if is_new else _changed(*self._tracked[0]) or ("updated_at",)
        parts = [Part(Task._meta.db_table, names, is_new)]
        given: Data = {"id": task.pk, "task": _values(task, names), "rows": rows}
        given["begins"] = task.action if task.lease_token else ""
        given["seen"] = None if is_new else [self.stored(name) for name in SEEN]
        for row, before in self._tracked:
            if row is not task and (names := _changed(row, before)):
                parts.append(Part(row._meta.db_table, names, is_new=False))
                rows.append(_values(row, names) | {"id": row.pk})
        by_model: dict[type[Model], list[Model]] = defaultdict(list)
        for row in self.new:
            by_model[type(row)].append(row)
        for model, added in by_model.items():
            parts.append(Part(model._meta.db_table, _columns(model), is_new=True))
            rows.append([_values(row, _columns(model)) for row in added])
        text = to_json(given, fallback=str).decode()
        if not prepared.run(sql_for(tuple(parts), self.is_locked), [text], keep_cursor=len(text) < SMALL):
            raise Fenced

    def start_over(self) -> None:
        """Once it has been stored."""
        in_flight = (self.task.effect_id, self.task.lease_token)
        kept = [row for row in (*self.rows(Effect), *self.rows(LimitedAttempt)) if row.pk in in_flight]
        self.new, self._tracked, self._instances, self.is_locked = [], [], {}, False
        for row in (self.task, *kept):
            row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
            self.track(row)


def _changed(row: Model, before: dict[str, Any]) -> tuple[str, ...]:
    now = vars(row)
    return tuple([name for name in _columns(type(row)) if now.get(name) is not before.get(name)])


@cache
def _columns(model: type[Model]) -> tuple[str, ...]:
    return tuple(
        field.attname for field in model._meta.concrete_fields if field is not model._meta.auto_field
    )


@cache
def _encoders(model: type[Model]) -> dict[str, Callable[[Any], Any]]:
    """For the columns whose stored form is not JSON's own."""
    fields = model._meta.concrete_fields
    return {field.attname: field.get_prep_value for field in fields if isinstance(field, JSONText | Hash)}


def _values(row: Model, names: tuple[str, ...]) -> dict[str, Any]:
    encoders, held = _encoders(type(row)), vars(row)
    return {name: encoders[name](held[name]) if name in encoders else held[name] for name in names}
