from uuid import uuid4

import pgtrigger
from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django_fsm import RETURN_VALUE, FSMField, transition

from agentflow.machine.gates import Request
from agentflow.machine.table import Policy
from agentflow.records.fields import JSONText
from agentflow.records.models import Task
from agentflow.records.protection import HasLifecycle, append_only, follows, no_truncate


class RequestStatus(models.TextChoices):
    OPEN = "open"
    APPROVED = "approved"
    REJECTED = "rejected"
    CHANGES_REQUESTED = "changes_requested", "Changes requested"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


CLOSED = [status.value for status in RequestStatus if status != RequestStatus.OPEN]


class ApprovalRequest(HasLifecycle):
    """One visit of a task to a gate. It changes only while that task's row is locked."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    task = models.ForeignKey(Task, models.PROTECT, related_name="approval_requests")
    gate = models.CharField(max_length=100)
    status = FSMField(
        choices=RequestStatus.choices, default=RequestStatus.OPEN.value, protected=True, max_length=20
    )
    title = models.TextField()
    subject = JSONText()
    digest = models.CharField(max_length=64)
    # Raised by each edit. Only votes on the latest revision count.
    revision = models.IntegerField(default=0)
    offered = JSONText()
    # The policy with its rules applied, and the parts of it that the inbox filters by.
    stored_policy = JSONText()
    groups = ArrayField(models.CharField(max_length=100))
    allow_requester = models.BooleanField()
    created_at = models.DateTimeField()
    deadline = models.DateTimeField(null=True)
    closed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["task"], condition=models.Q(status="open"), name="agentflow_one_open"
            )
        ]
        triggers = [
            follows(dict.fromkeys(CLOSED, (RequestStatus.OPEN,))),
            pgtrigger.Protect(
                name="stays_closed", operation=pgtrigger.Update, condition=~pgtrigger.Q(old__status="open")
            ),
            pgtrigger.Protect(name="no_delete", operation=pgtrigger.Delete),
            no_truncate(),
        ]

    @property
    def policy(self) -> Policy:
        return Policy.model_validate(self.stored_policy)

    def show(self, request: Request) -> None:
        self.gate, self.title, self.offered = request.gate, request.title, list(request.decisions)
        self.subject, self.digest = request.subject, request.digest
        self.stored_policy = request.policy.model_dump(mode="json", exclude={"title"})
        self.groups, self.allow_requester = list(request.policy.groups), request.policy.allow_requester

    @transition(status, source=RequestStatus.OPEN, target=RETURN_VALUE(*CLOSED))
    def close(self, outcome: RequestStatus) -> str:
        return outcome.value


class Decision(models.Model):
    """One person's answer to one exact subject."""

    request = models.ForeignKey(ApprovalRequest, models.PROTECT, related_name="decisions", db_index=False)
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="agentflow_decisions")
    decision = models.CharField(max_length=20)
    revision = models.IntegerField()
    digest = models.CharField(max_length=64)
    comment = JSONText()
    edits = JSONText(null=True)
    at = models.DateTimeField()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["request", "revision", "by", "decision"], name="agentflow_one_vote"
            )
        ]
        triggers = append_only()
