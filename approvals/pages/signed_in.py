"""A request, for somebody who has signed in."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.machine.errors import Refused
from agentflow.pages import files
from agentflow.pages.views import page
from approvals import policy
from approvals.audience import readable_request
from approvals.pages import decision_page
from approvals.policy import Caller


@page
@require_http_methods(["GET", "HEAD", "POST"])
def decision(request: HttpRequest, approval_id: UUID) -> HttpResponse:
    caller = Caller(request.user)
    approval = readable_request(request.user, approval_id)
    if request.method != "POST":
        return decision_page.show(request, caller, approval)
    try:
        messages.success(request, decision_page.submit(request, caller, approval))
    except Refused as refusal:
        approval.refresh_from_db()
        return decision_page.show(request, caller, approval, refusal)
    return redirect("agentflow:inbox" if request.POST.get("decision") == policy.HAND_OVER else request.path)


@page
@require_safe
def file(request: HttpRequest, approval_id: UUID, sha256: str, number: int | None = None) -> HttpResponse:
    return files.serve(readable_request(request.user, approval_id).subject, sha256, number)
