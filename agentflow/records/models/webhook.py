from uuid import uuid4

from django.db import models


class Webhook(models.Model):
    """One that is still to be delivered, or with no `due_at`, has been given up."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    body = models.TextField()
    created_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True, db_index=True)
    attempts = models.IntegerField(default=0)
    error = models.TextField(default="")
