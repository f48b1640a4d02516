from datetime import timedelta

from django.db import models
from django.db.models.functions import Now

from agentflow.records.fields import JSONText

# Several heartbeats, so that one slow write does not make a worker look dead.
SILENT_AFTER = timedelta(seconds=20)


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> "WorkerQuerySet":
        return self.filter(gone_at=None, seen_at__gt=Now() - SILENT_AFTER)


class Worker(models.Model):
    """One process that runs actions. The default broker has no remote control, so this is its pulse."""

    host = models.TextField()
    pid = models.IntegerField()
    # Equal for processes that can see one another's ids; empty where that cannot be told.
    process_space = models.TextField()
    actions = JSONText(default=list)
    # Equal for processes that have the same secret key.
    key_mark = models.CharField(max_length=16, default="")
    started_at = models.DateTimeField(db_default=Now())
    seen_at = models.DateTimeField(db_default=Now())
    # Which run of the database server its connection belongs to.
    database_run = models.TextField(default="")
    # When it was first known, not just suspected, to have ended.
    gone_at = models.DateTimeField(null=True)

    objects = WorkerQuerySet.as_manager()
