from django.db import models
from django.db.models.functions import Now


class Pause(models.Model):
    """While this row exists, no worker starts the action, its check or its undo. It can name calls too."""

    action = models.CharField(max_length=400, primary_key=True)
    by = models.TextField()
    reason = models.TextField()
    at = models.DateTimeField(db_default=Now())
