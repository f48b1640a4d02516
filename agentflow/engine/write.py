"""A step's write: one statement, which happens whole or not at all."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS
from django.db.models import Model

from agentflow.records import prepared
from agentflow.records.fields import Hash, JSONText
from agentflow.records.models import Pause, Task

M = TypeVar("M", bound=Model)

# Every command adds an audit entry, so these three show any change to a task but a renewed lease.
_SEEN = ("lease_token", "sequence", "audit_sequence")
_to_json = json.JSONEncoder(default=str, separators=(",", ":")).encode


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
        """The task comes first. Other rows are updated only if it was written, and inserted after that."""
        sql = _Statement()
        parts = {
            "written": self._insert_task(sql)
            if self.task._state.adding
            else self._update_task(sql, unless_paused)
        }
        ready = "EXISTS (TABLE written)"
        for row in self._tracked:
            if row is not self.task and (names := self._changed(row)):
                name = f"part{len(parts)}"
                parts[name] = f"{sql.update(row, names)} AND EXISTS (TABLE written) RETURNING 1"
                # Always true. It makes inserts wait, as one may take this row's place in a unique index.
                ready += f" AND (SELECT count(*) FROM {name}) >= 0"
        by_model: dict[type[Model], list[Model]] = defaultdict(list)
        for row in self.new:
            by_model[type(row)].append(row)
        for rows in by_model.values():
            parts[f"part{len(parts)}"] = f"{sql.insert(rows)} WHERE {ready}"
        named = ", ".join(f"{name} AS ({part})" for name, part in parts.items())
        if not prepared.run(f"WITH {named} TABLE written", sql.parameters):
            raise Fenced
        self._start_over()

    def _insert_task(self, sql: "_Statement") -> str:
        return f"{sql.insert([self.task])} ON CONFLICT DO NOTHING RETURNING 1"

    def _update_task(self, sql: "_Statement", unless_paused: str) -> str:
        update = sql.update(self.task, self._changed(self.task) or ["updated_at"])
        unchanged = " AND ".join(
            f"{name} IS NOT DISTINCT FROM {sql.given(self.stored(name))}" for name in _SEEN
        )
        paused = f"SELECT FROM {Pause._meta.db_table} WHERE action = {sql.given(unless_paused)}"
        return f"{update} AND {unchanged} AND NOT EXISTS ({paused}) RETURNING 1"

    def _changed(self, row: Model) -> list[str]:
        before, now = self._tracked[row], vars(row)
        return [name for name in _columns(type(row)) if name in now and now[name] is not before.get(name)]

    def _start_over(self) -> None:
        kept = [row for row in self.rows(Model) if row.pk and row.pk == self.task.effect_id]
        self.new, self._tracked = [], {}
        for row in (self.task, *kept):
            row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
            self.track(row)


class _Statement:
    """Rows travel as JSON, so that the SQL is the same however many there are, and its plan is kept."""

    def __init__(self) -> None:
        self.parameters: list[Any] = []

    def given(self, value: Any) -> str:
        self.parameters.append(value)
        return f"${len(self.parameters)}"

    def insert(self, rows: list[Model]) -> str:
        table, names = rows[0]._meta.db_table, _columns(type(rows[0]))
        source = self.given(_to_json([_values(row, names) for row in rows]))
        select = f"SELECT {_quoted(names)} FROM json_populate_recordset(NULL::{table}, {source})"
        return f"INSERT INTO {table} ({_quoted(names)}) {select}"

    def update(self, row: Model, names: list[str]) -> str:
        table, source = row._meta.db_table, self.given(_to_json(_values(row, names)))
        select = f"SELECT {_quoted(names)} FROM json_populate_record(NULL::{table}, {source})"
        return f"UPDATE {table} SET ({_quoted(names)}) = ({select}) WHERE id = {self.given(row.pk)}"


@cache
def _columns(model: type[Model]) -> dict[str, Callable[[Any], Any] | None]:
    """Those that the engine writes, each with what gives its stored form, if JSON's own is not that."""
    return {
        field.attname: field.get_prep_value if isinstance(field, JSONText | Hash) else None
        for field in model._meta.concrete_fields
        if field is not model._meta.auto_field
    }


def _values(row: Model, names: Iterable[str]) -> dict[str, Any]:
    columns, held = _columns(type(row)), vars(row)
    return {name: store(held[name]) if (store := columns[name]) else held[name] for name in names}


def _quoted(names: Iterable[str]) -> str:
    return '"' + '", "'.join(names) + '"'
