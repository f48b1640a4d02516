from datetime import timedelta

from django.db import models
from django.db.models.functions import Now

from agentflow.records.fields import JSONText

# Several heartbeats, so that one slow write does not make a worker look dead.
SILENT_AFTER = timedelta(seconds=20)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def answering(self) -> "WorkerQuerySet":
        return self.filter(gone_at=None, seen_at__gt=Now() - SILENT_AFTER)

    def alive(self) -> "WorkerQuerySet":
        """Those that can run actions now."""
        return self.answering().filter(problem="")

    def gone(self) -> "WorkerQuerySet":
        return self.exclude(gone_at=None)

    def silent(self) -> "WorkerQuerySet":
        """Each is either dead, or frozen or cut off and able to go on with its attempts."""
        return self.filter(gone_at=None, seen_at__lte=Now() - SILENT_AFTER)


class Worker(models.Model):
    """One Celery worker, with all the processes of its pool. Its sweeper keeps this row up to date."""

    host = models.TextField()
    pid = models.IntegerField()
    # Equal for processes that can see one another's ids; empty where that cannot be told.
    process_space = models.TextField()
    # Where its jobs note their attempts. See engine.worker.job_files.
    folder = models.TextField(default="")
    concurrency = models.IntegerField(default=1)
    queues = JSONText(default=list)
    # The actions whose code it has, and those of them that are on its queues.
    actions = JSONText(default=list)
    served = JSONText(default=list)
    # Why it can run nothing, although it answers.
    problem = models.TextField(default="")
    # Equal for processes that have the same secret key.
    key_mark = models.CharField(max_length=16, default="")
    started_at = models.DateTimeField(db_default=Now())
    seen_at = models.DateTimeField(db_default=Now())
    # When it was first known, not just suspected, to have ended.
    gone_at = models.DateTimeField(null=True)

    objects = WorkerQuerySet.as_manager()
