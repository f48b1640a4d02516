from django.db import models

from agentflow.records.fields import JSONText


class StoreItem(models.Model):
    namespace = models.CharField(max_length=200)
    key = models.CharField(max_length=200)
    value = JSONText()
    # A user's name, or the thread whose action wrote it.
    updated_by = models.TextField()
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["namespace", "key"], name="agentflow_store_key")]
