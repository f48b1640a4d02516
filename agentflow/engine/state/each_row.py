"""How the sweeper goes through rows: it never waits for a lock, and one bad row stops no other."""

import logging
import time
from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from agentflow.engine.state.locking import lock_first
from agentflow.engine.state.update import TaskUpdate
from agentflow.records.models import Task
from agentflow.records.outages import impatient, is_lock_timeout, is_outage

# In one call, after which the caller's thread can notice that it has been told to stop.
BATCH = 200
# Enough for another's commit, and no more. A row that is busy for longer is left for the next sweep.
LOCK_SECONDS = 0.01
# A row on which the engine has failed is left alone for this long.
REST_SECONDS = 60

logger = logging.getLogger(__name__)

# By table and primary key, until when.
_resting: dict[tuple[str, Any], float] = {}


def each_row(rows: QuerySet[Any], handle: Callable[[Any], object], most: float = BATCH) -> list[Any]:
    """Each in a transaction. `handle` gets a primary key, and says whether it has dealt with that row.

    Returns the keys of the rows that were dealt with, and whose transaction has committed.
    """
    table, done = rows.model._meta.db_table, list[Any]()
    passed = {
        pk for (name, pk), until in _resting.copy().items() if name == table and until > time.monotonic()
    }
    while len(done) < most and (
        keys := list(rows.exclude(pk__in=passed).values_list("pk", flat=True)[:BATCH])
    ):
        passed.update(keys)
        for key in keys:
            try:
                with impatient(LOCK_SECONDS):
                    is_done = handle(key)
                done += [key] if is_done else []
                _resting.pop((table, key), None)
            except Exception as error:
                if is_lock_timeout(error):
                    continue
                if is_outage(error):
                    raise
                logger.exception("The row %s of %s is passed over for a minute.", key, table)
                _resting[table, key] = time.monotonic() + REST_SECONDS
    return done


def each_task(tasks: QuerySet[Task], handle: Callable[[TaskUpdate], object]) -> list[UUID]:
    def under_lock(pk: UUID) -> bool:
        if update := lock_first(tasks.filter(pk=pk), skip_locked=True):
            handle(update)
            update.commit()
        return update is not None

    return each_row(tasks, under_lock)
