from uuid import uuid4

from django.db import models

from agentflow.records.fields import JSONText
from agentflow.records.models.task import Task
from agentflow.records.protection import append_only


class Span(models.Model):
    """For diagnosis only. The engine never reads one."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    task = models.ForeignKey(Task, models.PROTECT, related_name="spans")
    trace_id = models.UUIDField()
    parent_id = models.UUIDField(null=True)
    name = models.TextField()
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    failed = models.BooleanField(default=False)
    attributes = JSONText(default=dict)

    class Meta:
        triggers = append_only()
