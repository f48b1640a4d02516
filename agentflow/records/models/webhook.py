from datetime import timedelta
from uuid import uuid4

from django.db import models
from django.db.models.functions import Now


class Webhook(models.Model):
    """One that is still to be delivered, or with no `due_at`, has been given up."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    body = models.TextField()
    created_at = models.DateTimeField()
    due_at = models.DateTimeField(null=True, db_index=True)
    attempts = models.IntegerField(default=0)
    error = models.TextField(default="")

    @classmethod
    def failing(cls) -> "models.QuerySet[Webhook]":
        """Those of the last days, oldest first."""
        recent = cls.objects.filter(created_at__gt=Now() - timedelta(days=6))
        return recent.exclude(error="").order_by("created_at")
