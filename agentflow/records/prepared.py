"""For the few queries of every step, which take longer to build and to plan than to run.

PostgreSQL keeps their plans if the database's OPTIONS have a `prepare_threshold`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from sys import intern
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db.models import Func, Model, QuerySet
from psycopg import Connection, RawCursor

M = TypeVar("M", bound=Model)

# A plan that was made for a tiny table reads all of it, however it has grown, until the next ANALYZE.
# So a connection's plans are dropped after this many uses, and again each time that its uses double.
FIRST_REPLAN = 512


class _Session:
    """What is kept with one connection."""

    def __init__(self, link: Connection[Any]) -> None:
        self.link, self.uses = link, 0
        self.cursors: dict[str, RawCursor[Any]] = {}

    def run(self, sql: str, parameters: Sequence[Any], keep_cursor: bool) -> list[tuple[Any, ...]]:
        self.uses += 1
        if self.uses >= FIRST_REPLAN and self.uses.bit_count() == 1:
            self.link.execute("DISCARD PLANS", prepare=False)
        cursor = self.cursors.pop(sql, None) or RawCursor(self.link)
        rows = cursor.execute(intern(sql), parameters, prepare=True, binary=True).fetchall()
        if keep_cursor and cursor.pgresult:
            cursor.pgresult.clear()
            self.cursors[sql] = cursor
        return rows


def run(sql: str, parameters: Sequence[Any] = (), keep_cursor: bool = False) -> list[tuple[Any, ...]]:
    """On Django's connection and in its transaction, with $1, $2 and so on for the parameters.

    A kept cursor need not look up how to read each column again, but it holds on to the parameters.
    """
    database = connections[DEFAULT_DB_ALIAS]
    database.validate_no_broken_transaction()
    database.close_if_health_check_failed()
    database.ensure_connection()
    if database.queries_logged:
        database.queries_log.append({"sql": sql, "time": "0"})
    if not hasattr(link := database.connection, "agentflow"):
        link.agentflow = _Session(link)
    session: _Session = link.agentflow
    with database.wrap_database_errors:
        return session.run(sql, parameters, keep_cursor)


class Given(Func):
    """In a `Prepared` query, its parameter of this number."""

    def __init__(self, number: int, field: Any) -> None:
        super().__init__(template=f"${number}::{field.cast_db_type(connection)}", output_field=field)


class Prepared(Generic[M]):
    """A query for whole rows of one model, with any annotations. It is turned into SQL once, at first use."""

    def __init__(self, build: Callable[[], QuerySet[M]]) -> None:
        self.build = build

    def first(self, *parameters: Any) -> M | None:
        return next(iter(self.some(1, *parameters)), None)

    def some(self, limit: int, *parameters: Any) -> list[M]:
        model, compiler, sql, converters = self._compiled
        found = []
        rows = run(f"{sql} LIMIT {limit:d}", parameters, keep_cursor=True)
        for row in compiler.apply_converters(rows, converters):
            found.append(model.from_db(compiler.using, self._names, row[: len(self._names)]))
            vars(found[-1]).update({name: row[n] for name, n in compiler.annotation_col_map.items()})
        return found

    def exists(self, *parameters: Any) -> bool:
        return bool(run(f"SELECT FROM ({self._compiled[2]} LIMIT 1) AS found", parameters))

    @cached_property
    def _names(self) -> list[str]:
        return [field.attname for field in self._compiled[0]._meta.concrete_fields]

    @cached_property
    def _compiled(self) -> tuple[Any, Any, str, Any]:
        rows = self.build()
        compiler = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        with transaction.atomic():  # Or Django would refuse a query that locks.
            sql, constants = compiler.as_sql()
        # Written into the SQL, or the plan could not rely on them to use a partial index.
        sql = connection.ops.compose_sql(sql, constants)  # type: ignore[attr-defined]
        return rows.model, compiler, sql, compiler.get_converters([column[0] for column in compiler.select])
