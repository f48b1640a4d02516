"""An operator's word that a silent worker has ended, where no other worker can see that it has."""

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from agentflow.engine.commands.command import require_reason
from agentflow.machine.errors import Conflict
from agentflow.records import audit
from agentflow.records.models import Effect, EffectStatus, LimitedAttempt, Task, Worker


def with_open_attempts(workers: QuerySet[Worker]) -> QuerySet[Worker]:
    """Those that began an attempt which may still be running, as far as anybody knows."""
    in_flight = Effect.objects.filter(pk__in=Task.objects.filter(lease_until__isnull=False).values("effect"))
    unknown = Effect.objects.filter(status=EffectStatus.UNKNOWN)
    doubts = unknown.values_list("doubts", flat=True).union(in_flight.values_list("doubts"))
    named = {doubt.get("worker") for each in doubts for doubt in each.values()}
    counted = LimitedAttempt.objects.exclude(running_on=None).values_list("running_on", flat=True)
    return workers.filter(pk__in={*named, *counted} - {None})


def silent_workers() -> QuerySet[Worker]:
    """Those that hold up a check or a limit."""
    return with_open_attempts(Worker.objects.silent()).order_by("seen_at")


@transaction.atomic
def confirm_worker_ended(worker_id: int, *, reason: str, by: AbstractBaseUser | None = None) -> None:
    """An empty check can then rule its attempts out, and they no longer count against a limit."""
    require_reason(reason)
    if (worker := Worker.objects.select_for_update().filter(pk=worker_id).first()) and worker.gone_at:
        return
    if worker is None or not Worker.objects.silent().filter(pk=worker_id).update(gone_at=Now()):
        raise Conflict("That worker is not silent, so nothing was changed.")
    audit.record_system(by, "worker_ended", f"{worker.pid} on {worker.host}", comment=reason)
