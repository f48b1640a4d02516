"""The policy as queries: the requests for a person, and the people for a request."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.utils.translation import gettext as _

from agentflow.accounts.access import Right, may
from agentflow.accounts.roles import GROUP_PREFIX, Role, User, groups_of, holders, stored_names
from agentflow.machine.errors import Forbidden, NotFound
from agentflow.machine.events import APPROVE
from approvals.models import ApprovalRequest, Decision, Handover, RequestStatus
from approvals.policy import require_eligible

MOST_COUNTED = 999


def waiting_for(user: User) -> QuerySet[ApprovalRequest]:
    """Most urgent first."""
    voted = Decision.objects.filter(
        request=OuterRef("pk"), revision=OuterRef("revision"), by=user, decision=APPROVE
    )
    handed_on = Handover.objects.filter(request=OuterRef("pk"), by=user)
    waiting = _requests().filter(
        _addressed_to(user), ~Exists(voted), ~Exists(handed_on), status=RequestStatus.OPEN
    )
    in_time = waiting.filter(Q(deadline=None) | Q(deadline__gt=Now()))
    return in_time.order_by(F("deadline").asc(nulls_last=True), "created_at")


def waiting_count(user: User) -> str:
    """It is on every page, so it stops counting at a number that nobody will get through."""
    count = waiting_for(user).order_by().values("pk")[: MOST_COUNTED + 1].count()
    return f"{MOST_COUNTED}+" if count > MOST_COUNTED else str(count)


def readable_requests(user: User) -> QuerySet[ApprovalRequest]:
    if may(user, Right.READ_ALL):
        return _requests()
    readable = _addressed_to(user)
    if may(user, Right.DECIDE):
        readable |= Q(Exists(Decision.objects.filter(request=OuterRef("pk"), by=user)))
    if may(user, Right.DECIDE) or may(user, Right.READ_OWN):
        readable |= Q(task__requester=user)
    return _requests().filter(readable)


def readable_request(user: User, approval_id: UUID) -> ApprovalRequest:
    if approval := readable_requests(user).filter(pk=approval_id).first():
        return approval
    if approval := _requests().defer("subject").filter(pk=approval_id).first():
        require_eligible(user, approval)  # To name the rule that stops them.
        raise Forbidden(_("This request is not addressed to you."))
    raise NotFound(_("There is no such request."))


def eligible(approval: ApprovalRequest) -> QuerySet[User]:
    return members(approval.groups).exclude(pk__in=approval.barred)


def yet_to_vote(approval: ApprovalRequest) -> QuerySet[User]:
    return eligible(approval).exclude(pk__in=approval.votes().values("by"))


def awaited(approval: ApprovalRequest) -> QuerySet[User]:
    """Those in whose inbox it is."""
    return yet_to_vote(approval).exclude(pk__in=approval.handovers.values("by"))


def members(groups: Iterable[str]) -> QuerySet[User]:
    """The approvers in any of these groups. With no groups, all of them."""
    approvers = holders(Role.APPROVER)
    return approvers.filter(groups__name__in=stored_names(groups)).distinct() if groups else approvers


def unsatisfiable() -> QuerySet[ApprovalRequest]:
    """Open requests that need more approvals than there are people who may give one."""
    people: dict[object, set[str]] = {}
    everyone = holders(Role.APPROVER)
    for pk, group in everyone.model._default_manager.filter(pk__in=everyone).values_list(
        "pk", "groups__name"
    ):
        people.setdefault(pk, set()).add(group.removeprefix(GROUP_PREFIX))
    waiting, short = _requests().filter(status=RequestStatus.OPEN), Q(pk__in=[])
    most = waiting.aggregate(most=Max("quorum", default=0))["most"]
    for groups, barred in waiting.values_list("groups", "barred").distinct():
        able = [
            pk
            for pk, theirs in people.items()
            if (not groups or theirs.intersection(groups)) and str(pk) not in barred
        ]
        short |= Q(groups=groups, barred=barred, quorum__gt=len(able)) if len(able) < most else Q()
    return waiting.filter(short)


def shortfall(approval: ApprovalRequest) -> str:
    """Why nobody can satisfy an open request, or nothing if somebody can."""
    if approval.status != RequestStatus.OPEN or (able := eligible(approval).count()) >= approval.quorum:
        return ""
    if approval.groups:
        remedy = _("Add an approver to %(groups)s.") % {"groups": ", ".join(approval.groups)}
    else:
        remedy = _("Give somebody else the approver role.")
    counts = _("Nobody can settle this request. People needed: %(quorum)d. People allowed: %(able)d.")
    return f"{counts % {'quorum': approval.quorum, 'able': able}} {remedy}"


def _requests() -> QuerySet[ApprovalRequest]:
    return ApprovalRequest.objects.select_related("task__workflow", "task__requester").defer("task__base")


def _addressed_to(user: User) -> Q:
    if not may(user, Right.DECIDE):
        return Q(pk__in=[])
    in_group = Q(groups=[]) | Q(groups__overlap=list(groups_of(user)))
    return in_group & ~Q(barred__contains=[str(user.pk)])
