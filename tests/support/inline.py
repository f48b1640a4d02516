"""Running the engine in the test's own thread, with time moved by backdating rows."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F

from agentflow.engine import steps, sweep
from agentflow.engine.beginning import next_attempt
from agentflow.engine.change import lock_first
from agentflow.records import checkpoints
from agentflow.records.models import Effect, Task, Worker
from approvals.decisions import decide
from approvals.requests import open_request


class Host:
    def __init__(self):
        self.worker_id = Worker.objects.create(host="test", pid=0).pk

    def may_continue(self):
        return True

    def hold(self, attempt):
        pass


def run(task=None):
    """Do all that is due, and return the task as it then is."""
    host = Host()
    while sweep.reclaim_lapsed() or sweep.fire_deadlines() or steps.run_one(host):
        pass
    return task and Task.objects.get(pk=task.pk)


def begin(task):
    """Commit the task's next intent as a worker would, and stop short of the call."""
    host = Host()
    with transaction.atomic():
        change = lock_first(Task.objects.filter(pk=task.pk))
        attempt = next_attempt(change, host.worker_id)
        change.commit()
    return host, change, attempt


def advance(seconds):
    ago = timedelta(seconds=seconds)
    Task.objects.update(**{name: F(name) - ago for name in ("due_at", "deadline", "lease_until")})
    Worker.objects.update(gone_at=F("gone_at") - ago)
    for effect in Effect.objects.all():
        doubts = {
            n: {"returned": (datetime.fromisoformat(d["returned"]) - ago).isoformat()}
            if "returned" in d
            else d
            for n, d in effect.doubts.items()
        }
        Effect.objects.filter(pk=effect.pk).update(started_at=effect.started_at - ago, doubts=doubts)


def context(task):
    return checkpoints.current(Task.objects.get(pk=task.pk)).context


def answer(task, by, decision="approve", **options):
    request = open_request(task)
    return decide(request.pk, decision, by=by, digest=request.digest, **options)


def states(task):
    return list(task.checkpoints.order_by("sequence").values_list("state", flat=True))
