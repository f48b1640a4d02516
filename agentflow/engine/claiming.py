"""Taking the tasks that are due, and committing the intent of each one's next attempt."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import InterfaceError, OperationalError, transaction
from django.db.models import BooleanField, Func, QuerySet, TextField, UUIDField, Value
from django.db.models.functions import Now
from psycopg.errors import LockNotAvailable

from agentflow.engine.change import Change, Lock, commit_together, lock_first
from agentflow.engine.containment import contained
from agentflow.engine.intents import Intents, Turn
from agentflow.machine.actions import registry
from agentflow.records.models import Pause, Task
from agentflow.records.prepared import Given

# How long a worker waits for a command, of which it has had notice, to commit.
PATIENCE = "50ms"


@dataclass(frozen=True)
class Room:
    tasks: int = 1
    # How many of them may begin with a `database` action.
    connections: int = 1
    but: list[UUID] = field(default_factory=list)
    # Actions that would only join a line for connections here.
    starved: frozenset[str] = frozenset()

    def suits(self, action: str) -> bool:
        return action not in self.starved and (self.connections > 0 or not holds_connection(action))


@dataclass
class Claims:
    found: int = 0
    turns: list[Turn] = field(default_factory=list)
    # Tasks that are still due, and must each be taken with `claim_alone`.
    apart: list[Task] = field(default_factory=list)


def holds_connection(action: str) -> bool:
    return action in registry and registry[action].effect == "database"


def due_tasks(actions: Iterable[str] = registry) -> QuerySet[Task]:
    """A task whose action this process lacks is left to a worker that has it."""
    due = Task.objects.filter(due_at__lte=Now(), action__in=["", *actions])
    return due.exclude(action__in=Pause.objects.values("action")).order_by("due_at")


class _NotAmong(Func):
    template, arg_joiner, output_field = "%(expressions)s)", " <> ALL(", BooleanField()


@lru_cache(maxsize=8)
def _due_for(actions: tuple[str, ...]) -> Lock:
    """One for each set of names, since they are in the SQL."""
    others = _NotAmong("pk", Given(1, ArrayField(UUIDField())))
    return Lock(lambda: due_tasks(actions).filter(others), skip_locked=True)


def _setting(name: str, value: str) -> Func:
    """For this transaction. It is made as a row is read, which is before the row is locked."""
    return Func(Value(name), Value(value), Value(True), function="set_config", output_field=TextField())


def _awaited() -> QuerySet[Task]:
    # The commit holds nothing but the lock, so it need not wait for the disk.
    patience, haste = _setting("lock_timeout", PATIENCE), _setting("synchronous_commit", "off")
    return Task.objects.filter(pk=Given(1, UUIDField())).annotate(patience=patience, haste=haste)


_once_unlocked = Lock(_awaited)


def claim_together(worker_id: int, room: Room) -> Claims:
    """Those that have been due longest, in one transaction."""
    due = _due_for(tuple(filter(room.suits, registry)))
    return _claim(worker_id, room, partial(due.several, room.tasks, room.but), transaction.atomic())


def claim_once_unlocked(worker_id: int, task_id: UUID, room: Room) -> Claims:
    """Waits for the command that holds the task, and takes it with one fenced write if it is then due."""
    try:
        return _claim(worker_id, room, partial(_once_unlocked.several, 1, task_id), nullcontext())
    except OperationalError as error:
        if isinstance(error.__cause__, LockNotAvailable):
            return Claims()
        raise


def _claim(
    worker_id: int, room: Room, read: Callable[[], list[Change]], around: AbstractContextManager[None]
) -> Claims:
    changes = []
    try:
        with Intents(worker_id) as intents, around:
            changes = _fitting(found := read(), room)
            turns = [turn for change in changes if (turn := intents.next(change))]
            apart = [change.task for change in changes if not change.write.pending]
            commit_together([change for change in changes if change.write.pending])
            return Claims(len(found), turns, apart)
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        if not changes:
            raise
        # Alone, the one that is to blame fails and says why.
        return Claims(len(found), apart=[change.task for change in changes])


def _fitting(changes: list[Change], room: Room) -> list[Change]:
    too_many = [change for change in changes if holds_connection(change.task.action)][room.connections :]
    return [change for change in changes if change not in too_many and room.suits(change.task.action)]


def claim_alone(worker_id: int, task_id: UUID) -> Turn | None:
    with Intents(worker_id) as intents, transaction.atomic():
        if change := lock_first(due_tasks().filter(pk=task_id), skip_locked=True):
            with contained(change):
                turn = intents.next(change)
                change.commit()
                return turn
    return None
