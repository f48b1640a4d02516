"""The approver's pages."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.accounts.access import Right, require
from agentflow.machine import events
from agentflow.machine.actions import registry
from agentflow.machine.errors import Forbidden, Invalid, Refused
from agentflow.pages import files
from agentflow.pages.views import page, status_of
from approvals import policy
from approvals.decisions import decide, why_closed
from approvals.models import ApprovalRequest, RequestStatus

PAGE_SIZE = 50


@page
@require_safe
def inbox(request: HttpRequest) -> HttpResponse:
    require(request.user, Right.DECIDE)
    waiting = Paginator(policy.waiting_for(request.user).defer("subject"), PAGE_SIZE)
    template = "agentflow/inbox.html" + ("#requests" if request.headers.get("HX-Request") else "")
    return render(request, template, {"waiting": waiting.get_page(request.GET.get("page"))})


@page
@require_http_methods(["GET", "HEAD", "POST"])
def decision(request: HttpRequest, approval_id: UUID) -> HttpResponse:
    approval = policy.readable_request(request.user, approval_id)
    if request.method != "POST":
        return _show(request, approval)
    choice, comment = request.POST.get("decision", ""), request.POST.get("comment", "").strip()
    try:
        if choice != events.APPROVE and not comment:
            raise Invalid("Say why in the comment, so that the requester knows what to change.")
        decided = decide(
            approval_id, choice, by=request.user, digest=request.POST.get("digest", ""), comment=comment
        )
    except Refused as refusal:
        approval = policy.readable_request(request.user, approval_id)
        return _show(request, approval, status_of(refusal), refusal=refusal, comment=comment)
    outcome = (
        "Your approval is recorded" if decided.status == RequestStatus.OPEN else decided.get_status_display()
    )
    messages.success(request, f"{outcome}: {decided.title}")
    return redirect("agentflow:decision", approval_id)


@page
@require_safe
def file(request: HttpRequest, approval_id: UUID, sha256: str, number: int | None = None) -> HttpResponse:
    return files.serve(policy.readable_request(request.user, approval_id).subject, sha256, number)


def _show(request: HttpRequest, approval: ApprovalRequest, status: int = 200, **extra: Any) -> HttpResponse:
    context = {
        "approval": approval,
        "decisions": approval.decisions.select_related("by"),
        "previews": files.previews(approval.subject),
        "cannot_decide": _why_not(request, approval),
        "next_action": _next_action(approval),
    }
    return render(request, "agentflow/decision.html", context | extra, status=status)


def _why_not(request: HttpRequest, approval: ApprovalRequest) -> str:
    if approval.status != RequestStatus.OPEN:
        return why_closed(approval)
    try:
        policy.require_eligible(request.user, approval)
    except Forbidden as refusal:
        return str(refusal)
    return ""


def _next_action(approval: ApprovalRequest) -> dict[str, Any] | None:
    """What an approval runs first, where the table leaves no doubt of it."""
    program = approval.task.program
    _, row = program.rows(approval.gate, events.APPROVE)[0]
    work = program.work.get(row.next)
    action = None if row.guard else registry.get(row.action or (work.action if work else ""))
    if action is None:
        return None
    final = action.effect != "none" and not action.undoer
    return {"name": action.name, "needs_approval": action.needs_approval, "is_final": final}
