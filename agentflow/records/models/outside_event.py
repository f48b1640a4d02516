from uuid import uuid4

from django.db import models

from agentflow.machine.events import Event
from agentflow.records.fields import JSONText
from agentflow.records.models.task import Task


class OutsideEvent(models.Model):
    """An event that was sent to a task. It is held if it came early, or if a rewind has gone back past it."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    task = models.ForeignKey(Task, models.PROTECT, related_name="outside_events", db_index=False)
    event_id = models.CharField(max_length=200)
    name = models.CharField(max_length=100)
    data = JSONText()
    # Of the data. It is empty for an event that version 0.1.0 delivered, whose data was not kept.
    digest = models.CharField(max_length=64, default="")
    by = models.TextField()
    comment = models.TextField(default="")
    # The length of the audit chain when it came, which orders events and numbers them.
    position = models.IntegerField()
    is_held = models.BooleanField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "event_id"], name="agentflow_event_once")]

    @property
    def event(self) -> Event:
        return Event(self.name, self.data, self.by, self.comment, number=self.position)
