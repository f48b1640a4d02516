"""Deciding a request. Every route to a decision ends here."""

from dataclasses import replace
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError

from agentflow.accounts.roles import User
from agentflow.engine.change import Change, locked
from agentflow.machine import events, values
from agentflow.machine.actions import registry
from agentflow.machine.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from agentflow.machine.events import Event
from agentflow.machine.gates import apply_edits, request_at
from agentflow.machine.inputs import check_changes
from approvals import policy
from approvals.models import ApprovalRequest, Decision, RequestStatus

MAX_COMMENT = 10_000

OUTCOMES = {
    events.APPROVE: RequestStatus.APPROVED,
    events.REJECT: RequestStatus.REJECTED,
    events.REQUEST_CHANGES: RequestStatus.CHANGES_REQUESTED,
}


def decide(
    approval_id: UUID | str,
    decision: str,
    *,
    by: User,
    digest: str,
    comment: str = "",
    edits: dict[str, Any] | None = None,
    sequence: int | None = None,
) -> ApprovalRequest:
    """`digest` is that of the subject which `by` was shown. A refusal changes nothing."""
    if len(comment) > MAX_COMMENT:
        raise TooLarge(f"The comment has {len(comment):,} characters, and the limit is {MAX_COMMENT:,}.")
    if edits and decision != events.APPROVE:
        raise Invalid("Edits can only go with an approval.")
    with locked(_task_id(approval_id)) as change:
        approval = ApprovalRequest.objects.get(pk=approval_id)
        approval.task, by = change.task, _as_of_now(by)
        policy.require_eligible(by, approval)
        _require_current(change, approval, decision, digest)
        change.expect_sequence(sequence)
        edits = _edit(change, approval, values.plain_object(edits, "edits")) if edits else None
        _vote(change, approval, by, decision, comment, edits)
        if decision != events.APPROVE:
            _close(change, approval, Event(decision, by=by.get_username(), comment=comment))
        elif len(approvers := _approvers(approval)) >= max(approval.policy.quorum, 1):
            change.grant(approval.subject, approvers, approval.pk)
            _close(change, approval, Event(decision, _edited(change, approval), by.get_username(), comment))
        # Before the engine's write, which may open this task's next request.
        approval.save()
    return approval


def why_closed(approval: ApprovalRequest) -> str:
    if approval.status == RequestStatus.EXPIRED:
        return "This request expired before anybody decided it."
    if approval.status == RequestStatus.WITHDRAWN:
        return "This request was withdrawn."
    last = approval.decisions.select_related("by").latest("id")
    verb = {events.APPROVE: "approved", events.REJECT: "rejected"}.get(last.decision, "asked for changes to")
    return f"{last.by.get_username()} has already {verb} this request."


def _task_id(approval_id: UUID | str) -> UUID:
    try:
        return ApprovalRequest.objects.values_list("task_id", flat=True).get(pk=approval_id)
    except (ApprovalRequest.DoesNotExist, ValidationError):
        raise NotFound("There is no such request.") from None


def _as_of_now(user: User) -> User:
    """A caller's user object may remember a role that has since been taken away."""
    current = get_user_model()._default_manager.filter(pk=user.pk).first() if user else None
    if current is None:
        raise Forbidden("Only a known user can decide a request.")
    return current


def _require_current(change: Change, approval: ApprovalRequest, decision: str, digest: str) -> None:
    if decision not in approval.offered:
        raise Invalid(f"decision must be {' or '.join(approval.offered)}, not {decision[:50]!r}.")
    if approval.status != RequestStatus.OPEN:
        raise Conflict(why_closed(approval))
    if change.task.deadline and change.task.deadline <= change.clock.now():
        raise Conflict("This request's deadline has passed.")
    if digest != approval.digest:
        raise Conflict("The request has changed since you saw it. Read it again before you decide.")


def _edit(change: Change, approval: ApprovalRequest, edits: values.Data) -> values.Data | None:
    subject = apply_edits(approval.subject, approval.policy.editable, edits)
    if values.digest(subject) == approval.digest:
        return None
    touched = {path.split(".")[0] for path in edits}
    check_changes(change.program, registry, approval.gate, {key: subject[key] for key in touched}, "edits")
    approval.show(
        request_at(change.program, replace(change.snapshot, context=change.snapshot.context | subject))
    )
    approval.revision += 1
    return edits


def _vote(
    change: Change,
    approval: ApprovalRequest,
    by: User,
    decision: str,
    comment: str,
    edits: values.Data | None,
) -> None:
    same = {"request": approval, "revision": approval.revision, "by": by, "decision": decision}
    if Decision.objects.filter(**same).exists():
        raise Conflict("You have already approved this request, and each person counts once.")
    Decision.objects.create(
        **same, digest=approval.digest, comment=comment, edits=edits, at=change.clock.now()
    )
    detail = {"request": str(approval.pk), "digest": approval.digest, "edited": edits and list(edits)}
    change.audit(by.get_username(), "decision", decision, comment=comment, **detail)


def _approvers(approval: ApprovalRequest) -> list[str]:
    """Those whose approval of this revision counts. An edit can make even its author ineligible."""
    votes = approval.decisions.filter(revision=approval.revision, decision=events.APPROVE).select_related(
        "by"
    )
    return [vote.by.get_username() for vote in votes if policy.is_eligible(vote.by, approval)]


def _edited(change: Change, approval: ApprovalRequest) -> values.Data:
    if not approval.revision:
        return {}
    context = change.snapshot.context
    return {
        key: value
        for key, value in approval.subject.items()
        if values.dumps(value) != values.dumps(context[key])
    }


def _close(change: Change, approval: ApprovalRequest, event: Event) -> None:
    approval.close(OUTCOMES[event.name])
    approval.closed_at = change.clock.now()
    change.apply(event, request=str(approval.pk))
