from django.conf import settings
from django.db import models
from django.db.models.functions import Now


class Token(models.Model):
    """Only its hash is kept. A token is random, so a fast hash is enough."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="agentflow_tokens")
    sha256 = models.CharField(max_length=64, unique=True)
    # Its first few characters, by which its owner can tell it from others.
    start = models.CharField(max_length=10)
    name = models.CharField(max_length=100, default="")
    # After a restore, which may have brought back a token that had been revoked.
    is_suspended = models.BooleanField(default=False)
    created_at = models.DateTimeField(db_default=Now())


class Preferences(models.Model):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+")
    # What the person has chosen. Empty means whatever their browser says.
    language = models.CharField(max_length=10, default="")
    time_zone = models.CharField(max_length=64, default="")
    # What their browser said last, for mail.
    seen_language = models.CharField(max_length=10, default="")
    seen_time_zone = models.CharField(max_length=64, default="")
    # How often they have been deactivated or reactivated. A password link holds only while this stays.
    activation_changes = models.IntegerField(default=0)


class Submission(models.Model):
    """What came of sending a form, so that the same form sent again gets the same answer."""

    key = models.CharField(max_length=64, primary_key=True)
    # Only the form's own content can open it.
    ciphertext = models.TextField()
    at = models.DateTimeField(db_default=Now(), db_index=True)


class AgentPolicy(models.Model):
    """A policy that an admin has given an account, by its workflow's name."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="agentflow_policies", db_index=False
    )
    name = models.CharField(max_length=100)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "name"], name="agentflow_one_agent_policy")]
