"""Timers. Every worker sweeps, so there is no scheduler to keep alive."""

from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from agentflow.engine import children, descent
from agentflow.engine.attempt import Attempt
from agentflow.engine.change import Change, lock_first
from agentflow.engine.concluding import give_up
from agentflow.engine.containment import contained
from agentflow.machine import events
from agentflow.machine.events import Event
from agentflow.machine.snapshot import Next
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Secret, Status, Task
from agentflow.records.prepared import Prepared

# Of each kind in one sweep, so that a flood of deadlines does not keep lapsed leases waiting.
BATCH = 200
# After a task ends, for as long as somebody may still want it compensated or run again.
KEEP_SECRETS = timedelta(days=30)


_late = Prepared(lambda: Task.objects.filter(deadline__lte=Now()).order_by("deadline"))
_lapsed = Prepared(lambda: Task.objects.filter(lease_until__lte=Now()).order_by("lease_until"))
_with_news = Prepared(lambda: Task.objects.filter(has_news=True).order_by("id"))


def has_work() -> bool:
    return _late.exists() or _lapsed.exists() or _with_news.exists()


def fire_deadlines() -> int:
    def fire(change: Change) -> None:
        state = change.task.state
        message = f"Nothing came in time in {state}."
        change.apply(Event(events.TIMEOUT, error_type="DeadlinePassed", error_message=message))
        descent.stop_if_left(change, state)

    return _each(_late.build(), fire)


def reclaim_lapsed() -> int:
    def reclaim(change: Change) -> None:
        give_up(
            change, events.WORKER_LOST, f"The worker that was running {change.task.action} stopped answering."
        )

    return _each(_lapsed.build(), reclaim)


def spread_news() -> int:
    """Tell parents of children that have ended, and cancel the children of a parent that has."""
    ended = list(
        Task.objects.filter(has_news=True).only("parent", "child_count", "audit_sequence", "thread_id")[
            :BATCH
        ]
    )
    heard = {
        parent for parent in {task.parent_id for task in ended} if parent is None or _tell_parent(parent)
    }
    told = [task for task in ended if task.parent_id in heard]
    for task in told:
        descent.cancel_children(task)
        # Apart from the parent's lock, and only if nothing newer has happened to it.
        Task.objects.filter(pk=task.pk, audit_sequence=task.audit_sequence).update(has_news=False)
    return len(told)


@transaction.atomic
def _tell_parent(parent_id: UUID) -> bool:
    if (change := lock_first(Task.objects.filter(pk=parent_id), skip_locked=True)) is None:
        return False
    task = change.task
    with contained(change):
        if (
            task.goal
            and task.status in (Status.QUEUED, Status.COMPENSATING)
            and not (task.due_at or task.lease_token)
        ):
            change.queue()
        elif task.status == Status.WAITING and change.snapshot.next == Next.CHILDREN:
            children.collect(change)
        change.commit()
    return True


def wipe_secrets() -> int:
    def wipe(change: Change) -> None:
        count = Secret.objects.filter(task=change.task).exclude(ciphertext="").update(ciphertext="")
        change.audit(SYSTEM, "wipe_secrets", change.task.status, count=count)

    kept = Secret.objects.exclude(ciphertext="").values("task")
    ended = Task.objects.filter(pk__in=kept, ended_at__lt=Now() - KEEP_SECRETS)
    ended = ended.exclude(status__in=[Status.COMPENSATING, Status.IN_DOUBT])
    return sum(iter(lambda: _each(ended, wipe), 0))


def fence_overrun(attempt: Attempt) -> int:
    message = f"{attempt.name} ran past its timeout of {attempt.action.timeout:g} s."
    held = Task.objects.filter(pk=attempt.task_id, lease_token=attempt.token)
    return _each(held, lambda change: give_up(change, "TimeoutError", message))


def _each(tasks: QuerySet[Task], handle: Callable[[Change], None]) -> int:
    count = 0
    while count < BATCH and tasks.exists():
        with transaction.atomic():
            if (change := lock_first(tasks, skip_locked=True)) is None:
                break
            with contained(change):
                handle(change)
                change.commit()
        count += 1
    return count
