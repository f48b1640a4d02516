"""Who may see a request, and who may decide it."""

from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from agentflow.accounts.access import Right, may, require
from agentflow.accounts.roles import User, groups_of
from agentflow.machine.errors import Forbidden, NotFound
from approvals.models import ApprovalRequest, Decision, RequestStatus


def require_eligible(user: User, approval: ApprovalRequest) -> None:
    """The rule that `_addressed_to` puts as a query, with the reason for a refusal."""
    require(user, Right.DECIDE)
    if approval.groups and groups_of(user).isdisjoint(approval.groups):
        raise Forbidden(f"Only members of {' or '.join(approval.groups)} may decide this request.")
    if approval.task.requester_id == user.pk and not approval.allow_requester:
        raise Forbidden("You started this task, so somebody else must decide it.")


def is_eligible(user: User, approval: ApprovalRequest) -> bool:
    try:
        require_eligible(user, approval)
    except Forbidden:
        return False
    return True


def waiting_for(user: User) -> QuerySet[ApprovalRequest]:
    """Most urgent first."""
    voted = Decision.objects.filter(request=OuterRef("pk"), revision=OuterRef("revision"), by=user)
    waiting = _requests().filter(_addressed_to(user), ~Exists(voted), status=RequestStatus.OPEN)
    return waiting.order_by(F("deadline").asc(nulls_last=True), "created_at")


def readable_requests(user: User) -> QuerySet[ApprovalRequest]:
    if may(user, Right.READ_ALL):
        return _requests()
    readable = _addressed_to(user)
    if may(user, Right.DECIDE):
        readable |= Q(task__requester=user) | Q(
            Exists(Decision.objects.filter(request=OuterRef("pk"), by=user))
        )
    elif may(user, Right.READ_OWN):
        readable |= Q(task__requester=user)
    return _requests().filter(readable)


def readable_request(user: User, approval_id: UUID) -> ApprovalRequest:
    if approval := readable_requests(user).filter(pk=approval_id).first():
        return approval
    if ApprovalRequest.objects.filter(pk=approval_id).exists():
        raise Forbidden("This request is not addressed to you.")
    raise NotFound("There is no such request.")


def _requests() -> QuerySet[ApprovalRequest]:
    return ApprovalRequest.objects.select_related("task__workflow", "task__requester").defer("task__base")


def _addressed_to(user: User) -> Q:
    if not may(user, Right.DECIDE):
        return Q(pk__in=[])
    in_group = Q(groups=[]) | Q(groups__overlap=list(groups_of(user)))
    return in_group & (Q(allow_requester=True) | ~Q(task__requester=user))
