from uuid import uuid4

from django.db import models

from agentflow.records.fields import JSONText
from agentflow.records.models.task import Task


class OutsideEvent(models.Model):
    """An event that was sent to a task: remembered by its id, and held if it came early."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    task = models.ForeignKey(Task, models.PROTECT, related_name="outside_events", db_index=False)
    event_id = models.CharField(max_length=200)
    name = models.CharField(max_length=100)
    data = JSONText()
    by = models.TextField()
    position = models.IntegerField()
    is_held = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "event_id"], name="agentflow_event_once")]
