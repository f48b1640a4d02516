"""The business data that the examples change."""

from django.db import models


class Report(models.Model):
    """Each draft is kept, so a later one never overwrites what was approved."""

    thread_id = models.CharField(max_length=200)
    key = models.CharField(max_length=64, unique=True)
    quarter = models.IntegerField()
    sha256 = models.CharField(max_length=64)
    is_current = models.BooleanField(default=True)
