"""What happens to a request as it waits: announcements, reminders, escalation, and a look at its audience."""

from django.db import transaction
from django.db.models import Count, F, Q
from django.db.models.functions import Now

from agentflow.engine.change import Change, lock_first
from agentflow.machine.events import APPROVE
from agentflow.records.audit import SYSTEM
from agentflow.records.models import Task
from approvals import audience, decisions, notices
from approvals.models import ApprovalRequest, Handover, RequestStatus
from approvals.requests import open_request

FIRE_SECONDS = 0.5
REVIEW_SECONDS = 30.0
BATCH = 200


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
    # One missing group can strand thousands, so operators hear of the oldest at each gate.
    alike = ("task__workflow_id", "gate", "groups")
    for approval in audience.unsatisfiable().defer("subject").order_by(*alike, "created_at").distinct(*alike):
        notices.tell_operators(approval)
    Handover.objects.exclude(request__status=RequestStatus.OPEN).delete()
    for handover in Handover.objects.select_related("request").defer("request__subject"):
        if not audience.eligible(handover.request).filter(pk=handover.to_id).exists():
            notices.give_back(handover.request, handover)
    votes = Count("decisions", filter=Q(decisions__revision=F("revision"), decisions__decision=APPROVE))
    undecided = ApprovalRequest.objects.filter(status=RequestStatus.OPEN, quorum__gt=1).annotate(given=votes)
    for approval_id in undecided.filter(given__gte=F("quorum")).values_list("pk", flat=True):
        decisions.recount(approval_id)


def _fire(change: Change, approval: ApprovalRequest) -> None:
    now, policy = change.clock.now(), approval.policy
    if approval.notify_at and approval.notify_at <= now:
        notices.tell_approvers(approval)
        approval.notify_at = change.clock.after(policy.remind_every) if policy.remind_every else None
    if policy.escalate and approval.escalate_at and approval.escalate_at <= now:
        approval.escalate()
        change.audit(SYSTEM, "escalate", approval.gate, request=str(approval.pk), to=policy.escalate.to)
        notices.tell_of_escalation(approval, policy.escalate.to)
