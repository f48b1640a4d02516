"""An action's `concurrency` and `rate`. They are checked in PostgreSQL, so they hold across workers."""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from agentflow.engine.state.update import TaskUpdate
from agentflow.machine.actions.limits import MOST, Limits
from agentflow.machine.actions.registration import registry
from agentflow.machine.data.values import sha256
from agentflow.records import prepared
from agentflow.records.models import EffectStatus, Limit, LimitedAttempt, Task, Worker


@dataclass(frozen=True)
class Room:
    """How many more attempts may start now. With none, `why` says which limit is reached."""

    attempts: int = MOST
    why: str = ""
    opens_at: datetime | None = None


def limits_of(action: str) -> Limits:
    if row := Limit.objects.filter(action=action).first():
        return Limits(row.concurrency, row.rate)
    return registry[action].limits if action in registry else Limits()


def room_for(action: str, now: datetime) -> Room:
    limits, rooms = limits_of(action), [Room()]
    attempts = LimitedAttempt.objects.filter(action=action)
    if limits.concurrency:
        counted = attempts.exclude(running_on=None).exclude(running_on__in=Worker.objects.gone()).values("pk")
        # These include attempts that began before there was a limit. A check is not an attempt.
        leased = Task.objects.filter(action=action, lease_until__isnull=False)
        running = counted.union(leased.exclude(effect__status=EffectStatus.UNKNOWN).values("lease_token"))
        why = f"{action} is at its limit of {limits.concurrency} at a time."
        rooms.append(Room(max(limits.concurrency - running.count(), 0), why))
    if limits.starts_per_period:
        most, period = limits.starts_per_period[0], timedelta(seconds=limits.starts_per_period[1])
        recent = attempts.filter(started_at__gt=now - period).order_by("-started_at")
        oldest_that_counts = recent.values_list("started_at", flat=True)[most - 1 : most].first()
        left = 0 if oldest_that_counts else max(most - recent.count(), 0)
        opens_at = oldest_that_counts and oldest_that_counts + period
        rooms.append(Room(left, f"{action} is at its limit of {limits.rate}.", opens_at))
    return min(rooms, key=lambda room: room.attempts)


def is_limited(update: TaskUpdate) -> bool:
    action = update.task.action
    return bool(action and (action in update.limited or registry[action].limits))


def admits(update: TaskUpdate) -> bool:
    """Whether the task's action may start. The count stays locked until the intent has committed."""
    key = int(sha256(f"limits of {update.task.action}")[:15], 16)
    # Only briefly, since a frozen worker may hold the lock.
    for _ in range(20):
        if prepared.run("SELECT pg_try_advisory_xact_lock($1::bigint)", [key])[0][0]:
            return room_for(update.task.action, update.clock.now()).attempts > 0
        time.sleep(0.005)
    return False


def count(update: TaskUpdate, token: UUID, worker_id: int) -> None:
    if is_limited(update):
        action, now = update.task.action, update.clock.now()
        update.write.add(LimitedAttempt(id=token, action=action, started_at=now, running_on=worker_id))


def release(update: TaskUpdate, token: UUID) -> None:
    """The attempt has returned, or its process is dead. The update that began it still holds its row."""
    write = update.write
    for row in LimitedAttempt.objects.filter(pk=token) if write.is_locked else write.rows(LimitedAttempt):
        write.track(row).running_on = None
