from django.db import models
from django.db.models.functions import Now


class Limit(models.Model):
    """An operator's limits for an action. While this row exists, they replace both of those in its code."""

    action = models.CharField(max_length=100, primary_key=True)
    concurrency = models.IntegerField(null=True)
    rate = models.CharField(max_length=40, default="")
    by = models.TextField()
    reason = models.TextField()
    at = models.DateTimeField(db_default=Now())


class LimitedAttempt(models.Model):
    """An attempt that counts against its action's limits."""

    # The attempt's lease token.
    id = models.UUIDField(primary_key=True)
    action = models.CharField(max_length=100)
    started_at = models.DateTimeField()
    # The worker's id, until the attempt has returned or its process is known to be dead.
    running_on = models.BigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["action", "started_at"], name="agentflow_limited_started"),
            models.Index(
                fields=["action"],
                name="agentflow_limited_running",
                condition=models.Q(running_on__isnull=False),
            ),
        ]
