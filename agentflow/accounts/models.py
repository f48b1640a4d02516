from django.conf import settings
from django.db import models
from django.db.models.functions import Now


class Token(models.Model):
    """Only its hash is kept. A token is random, so a fast hash is enough."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="agentflow_tokens")
    sha256 = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(db_default=Now())
