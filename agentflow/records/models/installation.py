from django.db import models


class Installation(models.Model):
    """The one row of facts about this database as a whole."""

    # Names the secret key that it belongs with. Empty until something has started on it.
    key_mark = models.CharField(max_length=16, default="")
    # When it was last restored from a backup.
    restored_at = models.DateTimeField(null=True)
    # The server's system identifier and timeline, as last seen. See engine.effects.failover.
    timeline = models.CharField(max_length=40, default="")
    # The receiver of webhooks has asked for a pause, or has said that the address with this digest is gone.
    webhooks_wait_until = models.DateTimeField(null=True)
    webhooks_gone = models.CharField(max_length=64, default="")

    @classmethod
    def current(cls) -> "Installation":
        return cls.objects.filter(pk=1).first() or cls(pk=1)
