"""A step's write: one statement, which happens whole or not at all."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from django.db import connection
from django.db.models import Model

from agentflow.records.models import Pause, Task

M = TypeVar("M", bound=Model)

# Every command adds an audit entry, so these three show any change to a task but a renewed lease.
_SEEN = ("lease_token", "sequence", "audit_sequence")


class Fenced(Exception):
    """The task is no longer as this writer last saw it. Nothing was written."""


class Write:
    """Collects new rows, and notices assignments to the rows that it tracks.

    A JSON field counts as changed when it is assigned, so its value is never modified in place.
    """

    def __init__(self, task: Task) -> None:
        self.task = task
        self.new: list[Model] = []
        self._tracked: dict[Model, dict[str, Any]] = {}
        if not task._state.adding:
            self.track(task)

    def add(self, *rows: Model) -> None:
        self.new += rows

    def track(self, row: M) -> M:
        """The one instance of this row that the write will look at."""
        for known in (*self._tracked, *self.new):
            if isinstance(known, type(row)) and known.pk == row.pk:
                return known
        self._tracked[row] = dict(vars(row))
        return row

    def rows(self, model: type[M]) -> list[M]:
        return [row for row in (*self._tracked, *self.new) if isinstance(row, model)]

    def stored(self, name: str) -> Any:
        """A field of the task as the database has it."""
        return self._tracked[self.task][name]

    @property
    def pending(self) -> bool:
        return bool(self.new) or any(self._changed(row) for row in self._tracked)

    def execute(self, unless_paused: str = "") -> None:
        parts = [self._insert_task() if self.task._state.adding else self._update_task(unless_paused)]
        for row in self._tracked:
            if row is not self.task and (names := self._changed(row)):
                sql, params = _update(row, names)
                parts.append((f"{sql} AND EXISTS (TABLE written)", params))
        by_model: dict[type[Model], list[Model]] = defaultdict(list)
        for row in self.new:
            by_model[type(row)].append(row)
        for rows in by_model.values():
            sql, params = _insert(rows)
            parts.append((f"{sql} WHERE EXISTS (TABLE written)", params))
        named = ", ".join(f"{f'part{n}' if n else 'written'} AS ({sql})" for n, (sql, _) in enumerate(parts))
        with connection.cursor() as cursor:
            cursor.execute(f"WITH {named} TABLE written", [param for _, params in parts for param in params])
            if cursor.fetchone() is None:
                raise Fenced
        self._start_over()

    def _insert_task(self) -> tuple[str, list[Any]]:
        sql, params = _insert([self.task])
        return f"{sql} ON CONFLICT (thread_id) DO NOTHING RETURNING 1", params

    def _update_task(self, unless_paused: str) -> tuple[str, list[Any]]:
        sql, params = _update(self.task, self._changed(self.task) or ["updated_at"])
        unchanged = " AND ".join(f"{name} IS NOT DISTINCT FROM %s" for name in _SEEN)
        not_paused = f"NOT EXISTS (SELECT FROM {Pause._meta.db_table} WHERE action = %s)"
        seen = (self._tracked[self.task][name] for name in _SEEN)
        return f"{sql} AND {unchanged} AND {not_paused} RETURNING 1", [*params, *seen, unless_paused]

    def _changed(self, row: Model) -> list[str]:
        before, now = self._tracked[row], vars(row)
        names = (field.attname for field in row._meta.concrete_fields)
        return [name for name in names if name in now and now[name] is not before.get(name)]

    def _start_over(self) -> None:
        kept = [row for row in self.rows(Model) if row.pk and row.pk == self.task.effect_id]
        self.new, self._tracked = [], {}
        for row in (self.task, *kept):
            row._state.adding, row._state.db = False, connection.alias
            self.track(row)


def _insert(rows: list[Model]) -> tuple[str, list[Any]]:
    meta = rows[0]._meta
    names = [field.attname for field in meta.concrete_fields if field is not meta.auto_field]
    source = f"json_populate_recordset(NULL::{meta.db_table}, %s)"
    sql = f"INSERT INTO {meta.db_table} ({_quoted(names)}) SELECT {_quoted(names)} FROM {source}"
    return sql, [json.dumps([_values(row, names) for row in rows], default=str)]


def _update(row: Model, names: list[str]) -> tuple[str, list[Any]]:
    table = row._meta.db_table
    source = f"SELECT {_quoted(names)} FROM json_populate_record(NULL::{table}, %s)"
    sql = f"UPDATE {table} SET ({_quoted(names)}) = ({source}) WHERE id = %s"
    return sql, [json.dumps(_values(row, names), default=str), row.pk]


def _values(row: Model, names: list[str]) -> dict[str, Any]:
    fields = (field for field in row._meta.concrete_fields if field.attname in names)
    return {field.attname: field.get_prep_value(getattr(row, field.attname)) for field in fields}


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
