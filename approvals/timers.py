"""What happens to a request as it waits: announcements, reminders, escalation, and a look at its audience."""

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now

from agentflow.engine.change import Change, lock_first
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Task
from approvals import audience, notices
from approvals.models import ApprovalRequest, Handover, RequestStatus
from approvals.requests import open_request

FIRE_SECONDS = 0.5
REVIEW_SECONDS = 30.0
BATCH = 200
# One missing group can strand thousands of requests. The console counts them all.
MOST_SHORTFALL_MAILS = 10


def fire() -> int:
    due = ApprovalRequest.objects.filter(Q(notify_at__lte=Now()) | Q(escalate_at__lte=Now()))
    fired = 0
    for task_id in due.values_list("task", flat=True)[:BATCH]:
        with transaction.atomic():
            change = lock_first(Task.objects.filter(pk=task_id), skip_locked=True)
            if change and (approval := open_request(change.task)):
                _fire(change, approval)
                approval.save()
                change.commit()
                fired += 1
    return fired


def review() -> None:
    """People come and go without touching any request."""
    for approval in audience.unsatisfiable().defer("subject").order_by("created_at")[:MOST_SHORTFALL_MAILS]:
        notices.tell_operators(approval)
    for handover in Handover.objects.select_related("request__task").defer(
        "request__subject", "request__task__base"
    ):
        approval = handover.request
        if (
            approval.status != RequestStatus.OPEN
            or not audience.eligible(approval).filter(pk=handover.to_id).exists()
        ):
            handover.delete()


def _fire(change: Change, approval: ApprovalRequest) -> None:
    now, policy = change.clock.now(), approval.policy
    if approval.notify_at and approval.notify_at <= now:
        notices.tell_approvers(approval)
        approval.notify_at = change.clock.after(policy.remind_every) if policy.remind_every else None
    if policy.escalate and approval.escalate_at and approval.escalate_at <= now:
        approval.escalate()
        change.audit(SYSTEM, "escalate", approval.gate, request=str(approval.pk), to=policy.escalate.to)
        notices.tell_of_escalation(approval, policy.escalate.to)
