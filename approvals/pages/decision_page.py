"""One request's page and its form, the same for somebody signed in and for somebody with a link."""

from typing import Any

from django.contrib.auth import get_user_model
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _

from agentflow.accounts.people import find_user
from agentflow.machine import events
from agentflow.machine.data.secrets import mask
from agentflow.machine.data.values import dumps
from agentflow.machine.errors import Invalid, Refused
from agentflow.pages import diffs, files, inputs, splitting
from agentflow.pages.views import status_of
from approvals import audience, decisions, policy
from approvals.models import ApprovalRequest, Decision, RequestStatus
from approvals.pages.approval_preview import outlook
from approvals.policy import Caller
from approvals.requests import open_request


def show(
    request: HttpRequest, caller: Caller, approval: ApprovalRequest, refusal: Refused | None = None
) -> HttpResponse:
    ahead = outlook(approval)
    whole = approval.subject | ahead.long_arguments
    if request.GET.get("part") == "all":
        saved_as = {"Content-Disposition": content_disposition_header(True, "request.json")}
        return HttpResponse(mask(dumps(whole)), "application/json", headers=saved_as)
    is_split = bool(ahead.long_arguments) or splitting.is_long(whole)
    acts, why_not = policy.allowed(caller, approval)
    question = approval.task.program.settings(approval.gate).ask
    readable = audience.readable_requests(caller.user).filter(task=approval.task_id)
    earlier = readable.filter(created_at__lt=approval.created_at).order_by("created_at")
    previous = None if question else earlier.filter(gate=approval.gate).last()
    votes = Decision.objects.filter(request__in=[approval.pk, *earlier.values_list("pk", flat=True)])
    edits = inputs.for_edits(approval.subject, approval.policy.editable, request.POST).values()
    newer = None if caller.link else policy.successor(approval)
    context = {
        "approval": approval,
        "caller": caller,
        "acts": acts,
        "why_not": why_not,
        "refusal": refusal and _in_plain_words(refusal),
        "typed": inputs.typed(request.POST),
        "authors": approval.task.authors
        and get_user_model()._default_manager.filter(pk__in=approval.task.authors),
        "shortfall": audience.shortfall(approval),
        "previews": files.previews(approval.subject),
        "outlook": ahead,
        "part": is_split and Paginator(splitting.split(whole), 1).get_page(request.GET.get("part")),
        "previous": previous,
        "changes": previous and diffs.render(previous.subject, approval.subject),
        "newer": newer and readable.filter(pk=newer.pk).defer("subject").first(),
        "votes": votes.select_related("by", "delegate").order_by("-id"),
        "still_needed": approval.quorum - len(decisions.approvers(approval)),
        "handovers": approval.handovers.select_related("by", "to")
        if approval.status == RequestStatus.OPEN
        else (),
        "edits": edits,
        "lacks_controls": is_split and approval.policy.editable,
        "is_edited": any(edit.is_typed for edit in edits),
        "answer": question and inputs.for_answer(question, request.POST),
        "colleagues": policy.HAND_OVER in acts and _colleagues(caller, approval),
        "next_request": not (acts or caller.link)
        and audience.waiting_for(caller.user).defer("subject").first(),
    }
    return render(
        request, "agentflow/approvals/request.html", context, status=status_of(refusal) if refusal else 200
    )


def submit(request: HttpRequest, caller: Caller, approval: ApprovalRequest) -> str:
    """Do what the form says, and return the words that confirm it."""
    posted, act = request.POST, request.POST.get("decision", "")
    said: dict[str, Any] = {"by": caller, "digest": posted.get("digest", ""), "comment": comment_in(request)}
    # First, or a slip in the form would bring back the new subject with no word that it is new.
    policy.require_eligible(caller.user, approval)
    policy.require_seen(approval, said["digest"])
    question = approval.task.program.settings(approval.gate).ask
    if act == policy.HAND_OVER:
        if not posted.get("to"):
            raise Invalid(_("Choose whom to hand it to."))
        decisions.hand_over(approval.pk, find_user(posted["to"]), **said)
        return _("Handed to %(name)s: %(title)s") % {"name": posted["to"], "title": approval.title}
    if question:
        return confirmation(
            decisions.answer(approval.pk, inputs.for_answer(question, posted).value(), **said)
        )
    controls = inputs.for_edits(approval.subject, approval.policy.editable, posted)
    edited = {path: control for path, control in controls.items() if control.is_typed}
    if edited and act != events.APPROVE:
        raise Invalid(
            _("Edits go only with an approval. Undo them, and say in the comment what should change.")
        )
    decided = decisions.decide(
        approval.pk, act, edits={path: edit.value() for path, edit in edited.items()}, **said
    )
    if decided.status == RequestStatus.OPEN and not decided.votes().filter(by=caller.user).exists():
        others = {"groups": _(" or ").join(decided.groups) or _("others"), "title": decided.title}
        return (
            _("Your edit is recorded. With it, the request is for %(groups)s to decide: %(title)s") % others
        )
    newer = open_request(decided.task) if edited else None
    if newer and newer.gate == decided.gate and newer.pk != decided.pk and _has_edits(newer, edited):
        return _("Your edit is recorded. Other values are worked out from it, so the request is asked again.")
    if newer and _goes_back_to(newer, decided):
        return _(
            "Your edit is recorded. An earlier approver saw the old value, so the request goes back to them."
        )
    return confirmation(decided)


def comment_in(request: HttpRequest) -> str:
    return request.POST.get("comment", "").replace("\r\n", "\n").strip()


def confirmation(approval: ApprovalRequest) -> str:
    if approval.status == RequestStatus.OPEN:
        return _("Your approval is recorded, and more are needed: %(title)s") % {"title": approval.title}
    return f"{approval.get_status_display()}: {approval.title}"


def _has_edits(newer: ApprovalRequest, edited: dict[str, inputs.Input]) -> bool:
    return all(decisions.value_at(newer.subject, path) == edit.value() for path, edit in edited.items())


def _goes_back_to(newer: ApprovalRequest, decided: ApprovalRequest) -> bool:
    asked_before = decided.task.approval_requests.filter(gate=newer.gate, created_at__lt=decided.created_at)
    return newer.gate != decided.gate and asked_before.exists()


def _colleagues(caller: Caller, approval: ApprovalRequest) -> list[str]:
    others = audience.yet_to_vote(approval).exclude(pk=caller.user.pk)
    return sorted(others.values_list(others.model.USERNAME_FIELD, flat=True))


def _in_plain_words(refusal: Refused) -> str:
    """The engine names a bad value by its place in the API's body."""
    message = str(refusal)
    if message.startswith("edits."):
        return _("Your edit was not accepted. %(why)s") % {"why": message.replace("edits.", "")}
    if message.startswith("answer"):
        return _("Your answer was not accepted. %(why)s") % {"why": message.removeprefix("answer: ")}
    return message
