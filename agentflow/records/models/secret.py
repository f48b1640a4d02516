from django.db import models

from agentflow.records.models.task import Task


class Secret(models.Model):
    handle = models.CharField(max_length=64, primary_key=True)
    task = models.ForeignKey(Task, models.PROTECT, related_name="secrets")
    # Empty once wiped.
    ciphertext = models.TextField()
