"""The SQL of a write. Rows travel as JSON, so one statement and one plan serve any number of like writes.

Its parameter is an object with a member for each task, under the task's id:

    {"seen": [...], "begins": "an action", "task": {...}, "rows": [{...}, [{...}, {...}]]}

`rows` has an object for each other row to update, and then a list for each table to insert into.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from agentflow.records import prepared
from agentflow.records.models import Pause, Task

# Every command adds an audit entry, so these three show any change to a task but a renewed lease.
SEEN = ("lease_token", "sequence", "audit_sequence")

# Characters of JSON, past which a write gains nothing from company.
LARGE = 100_000

# Always true. A host project's connections, or a pooler's, may default to commits that a crash can lose.
_DURABLE = (
    "CASE WHEN current_setting('synchronous_commit') = 'off' "
    "THEN set_config('synchronous_commit', 'on', true) = 'on' ELSE true END"
)

_TASKS, _PAUSES = Task._meta.db_table, Pause._meta.db_table


class Part(NamedTuple):
    table: str
    columns: tuple[str, ...]
    is_new: bool


@dataclass(eq=False)
class Statement:
    task_id: UUID
    # The task's comes first.
    parts: tuple[Part, ...]
    # The writer's transaction holds the task's lock.
    is_locked: bool
    # This task's member of the parameter, as JSON.
    member: str


Execute = Callable[[Statement], set[UUID]]


def execute(*group: Statement) -> set[UUID]:
    """One of `in_groups`. Returns the tasks that were written, each whole. Nothing was written for others."""
    members = ",".join([f'"{each.task_id}":{each.member}' for each in group])
    sql = _sql(group[0].parts, group[0].is_locked)
    return {task_id for [task_id] in prepared.run(sql, ["{" + members + "}"])}


def in_groups(statements: Iterable[Statement]) -> list[list[Statement]]:
    """Each can be one statement: its writes are alike, none is large, and no task comes twice."""
    groups = defaultdict(list)
    times: dict[UUID, int] = defaultdict(int)
    for each in statements:
        times[each.task_id] += 1
        alone = each.task_id if len(each.member) > LARGE else None
        groups[each.parts, each.is_locked, times[each.task_id], alone].append(each)
    return list(groups.values())


@lru_cache(maxsize=1000)
def _sql(parts: tuple[Part, ...], is_locked: bool) -> str:
    """The task comes first. Other rows are updated only if it was written, and inserted after that."""
    task, *others = parts
    steps = {"written": _insert_task(task) if task.is_new else _update_task(task, is_locked)}
    updated = ["TRUE"]
    for n, part in enumerate(others):
        given = _given("written", "rows", n)
        if part.is_new:
            source = f"written, jsonb_populate_recordset(NULL::{part.table}, {given}) AS given"
            steps[f"part{n}"] = f"{_insert(part, source)} WHERE {' AND '.join(updated)}"
        else:
            row_id = f"({given} ->> 'id')::uuid"
            steps[f"part{n}"] = f"{_update(part, given)} FROM written WHERE stored.id = {row_id} RETURNING 1"
            # Always true. It makes inserts wait, as one may take this row's place in a unique index.
            updated.append(f"(SELECT count(*) FROM part{n}) >= 0")
    named = ", ".join(f"{name} AS ({step})" for name, step in steps.items())
    return f"WITH {named} SELECT id FROM written WHERE {_DURABLE}"


def _insert_task(part: Part) -> str:
    source = f"jsonb_each($1), jsonb_populate_record(NULL::{_TASKS}, value -> 'task') AS given"
    return f"{_insert(part, source)} ON CONFLICT DO NOTHING RETURNING id"


def _update_task(part: Part, is_locked: bool) -> str:
    ids = "SELECT jsonb_object_keys($1)::uuid"
    fence = f"jsonb_build_array({', '.join(SEEN)}) = {_given('stored', 'seen')}"
    if not is_locked:
        # A task that somebody else has locked is passed over, or it would hold up all the others.
        ids = f"SELECT id FROM {_TASKS} WHERE id = ANY(ARRAY({ids})) FOR NO KEY UPDATE SKIP LOCKED"
        # What such a writer knows of pauses is as old as its attempt.
        fence += f" AND {_given('stored', 'begins')} <> ALL(ARRAY(SELECT to_jsonb(action) FROM {_PAUSES}))"
    return f"{_update(part, _given('stored', 'task'))} WHERE id = ANY(ARRAY({ids})) AND {fence} RETURNING id"


def _insert(part: Part, source: str) -> str:
    return f"INSERT INTO {part.table} ({_columns(part)}) SELECT {_columns(part, 'given.')} FROM {source}"


def _update(part: Part, given: str) -> str:
    source = f"jsonb_populate_record(NULL::{part.table}, {given}) AS given"
    values = f"SELECT {_columns(part, 'given.')} FROM {source}"
    return f"UPDATE {part.table} AS stored SET ({_columns(part)}) = ({values})"


def _given(task: str, *path: str | int) -> str:
    keys = ", ".join(f"'{key}'" for key in path)
    return f"jsonb_extract_path($1, {task}.id::text, {keys})"


def _columns(part: Part, prefix: str = "") -> str:
    return ", ".join(f'{prefix}"{name}"' for name in part.columns)
