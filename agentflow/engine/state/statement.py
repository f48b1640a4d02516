"""The one SQL statement that stores a task's update. Rows travel as JSON, so like updates share a plan.

Its parameter is an object:

    {"id": ..., "seen": [...], "begins": "an action", "task": {...}, "rows": [{...}, [{...}, {...}]]}

`rows` has an object for each other row to update, and then a list for each table to insert into.
"""

from functools import lru_cache
from typing import NamedTuple

from agentflow.records.models import Limit, Pause, Task

# Every command adds an audit entry, so these three show any change to a task but a renewed lease.
SEEN = ("lease_token", "sequence", "audit_sequence")

# Always true. A host project's connections, or a pooler's, may default to commits that a crash can lose.
_DURABLE = (
    "CASE WHEN current_setting('synchronous_commit') = 'off' "
    "THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END"
)

_TASKS = Task._meta.db_table


class Part(NamedTuple):
    table: str
    columns: tuple[str, ...]
    is_new: bool


@lru_cache(maxsize=1000)
def sql_for(parts: tuple[Part, ...], is_locked: bool) -> str:
    """The task comes first. Other rows are updated only if it was written, and inserted after that."""
    task, *others = parts
    steps = {"written": _insert_task(task) if task.is_new else _update_task(task, is_locked)}
    conditions = ["EXISTS (SELECT FROM written)"]
    for n, part in enumerate(others):
        given = f"$1::jsonb #> '{{rows,{n}}}'"
        if part.is_new:
            source = f"jsonb_populate_recordset(NULL::{part.table}, {given})"
            steps[f"part{n}"] = f"{_insert(part, source)} WHERE {' AND '.join(conditions)}"
        else:
            row = f"id = ({given} ->> 'id')::uuid"
            steps[f"part{n}"] = f"{_update(part, given)} WHERE {row} AND {conditions[0]} RETURNING 1"
            # Always true. It makes inserts wait, as one may take this row's place in a unique index.
            conditions.append(f"(SELECT count(*) FROM part{n}) >= 0")
    named = ", ".join(f"{name} AS ({step})" for name, step in steps.items())
    return f"WITH {named} SELECT FROM written WHERE {_DURABLE}"


def _insert_task(part: Part) -> str:
    source = f"jsonb_populate_record(NULL::{_TASKS}, $1::jsonb -> 'task')"
    return f"{_insert(part, source)} ON CONFLICT DO NOTHING RETURNING 1"


def _update_task(part: Part, is_locked: bool) -> str:
    fence = f"id = ($1::jsonb ->> 'id')::uuid AND jsonb_build_array({', '.join(SEEN)}) = $1::jsonb -> 'seen'"
    if not is_locked:
        # Such a writer knows only of the pauses and limits that there were when it claimed the task.
        for model in (Pause, Limit):
            fence += (
                f" AND NOT EXISTS (SELECT FROM {model._meta.db_table} WHERE action = $1::jsonb ->> 'begins')"
            )
    return _update(part, "$1::jsonb -> 'task'") + f" WHERE {fence} RETURNING 1"


def _insert(part: Part, source: str) -> str:
    return f"INSERT INTO {part.table} ({_columns(part)}) SELECT {_columns(part)} FROM {source}"


def _update(part: Part, given: str) -> str:
    values = f"SELECT {_columns(part)} FROM jsonb_populate_record(NULL::{part.table}, {given})"
    return f"UPDATE {part.table} SET ({_columns(part)}) = ({values})"


def _columns(part: Part) -> str:
    return ", ".join(f'"{name}"' for name in part.columns)
