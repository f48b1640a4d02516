from django.db import models
from django.db.models.functions import Now

from agentflow.records.triggers import append_only


class StoredFile(models.Model):
    sha256 = models.CharField(max_length=64, primary_key=True)
    content = models.BinaryField()
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        triggers = append_only()


class FileSave(models.Model):
    """When this content was last saved. An action may be about to refer to it, so `prune` waits."""

    sha256 = models.CharField(max_length=64, primary_key=True)
    at = models.DateTimeField(db_default=Now())
