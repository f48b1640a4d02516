"""What waits for an approver, what they have decided, and deciding several at once."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.core.paginator import Paginator
from django.db.models import Q, QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.accounts.access import Right, require
from agentflow.accounts.roles import User
from agentflow.machine import events
from agentflow.machine.data.values import storable_text
from agentflow.machine.errors import Invalid, Refused, TooLarge
from agentflow.pages.splitting import is_long
from agentflow.pages.views import live, page, status_of
from approvals.audience import readable_requests, waiting_count, waiting_for
from approvals.decisions import decide, require_reason
from approvals.models import ApprovalRequest, Decision
from approvals.pages import decision_page
from approvals.pages.approval_preview import outlook

PAGE_SIZE, PAGES_AHEAD = 50, 19
MAX_WORDS = 10


@page
@require_safe
def inbox(request: HttpRequest) -> HttpResponse:
    require(request.user, Right.DECIDE)
    waiting = _page(request, waiting_for(request.user).filter(_matching(request)).defer("subject"))
    prefetch_related_objects(waiting.object_list, "handovers__by")
    return live(request, "agentflow/approvals/inbox.html", {"page": waiting})


@page
@require_safe
def decided(request: HttpRequest) -> HttpResponse:
    user: User = request.user
    require(user, Right.DECIDE)
    votes = Decision.objects.filter(_matching(request, "request__"), by=user).select_related(
        "request__task__workflow"
    )
    newest_first = votes.defer("request__subject", "request__task__base").order_by("-id")
    return render(request, "agentflow/approvals/decided.html", {"page": _page(request, newest_first)})


@page
@require_safe
def count(request: HttpRequest) -> HttpResponse:
    require(request.user, Right.DECIDE)
    return HttpResponse(waiting_count(request.user))


@page
@require_http_methods(["GET", "HEAD", "POST"])
def several(request: HttpRequest) -> HttpResponse:
    """GET shows each subject. POST decides each by the digest shown, and one refusal stops no other."""
    require(request.user, Right.DECIDE)
    ticked = request.POST.getlist("item") if request.method == "POST" else request.GET.getlist("item")
    if len(ticked) > PAGE_SIZE:
        raise TooLarge(_("At most %(limit)d requests can be decided at once.") % {"limit": PAGE_SIZE})
    digests = dict(_read(ticked))
    context: dict[str, Any] = {}
    if request.method == "POST":
        try:
            context["results"] = _decide_each(request, digests)
        except Invalid as refusal:
            context["refusal"] = refusal
    chosen = (
        waiting_for(request.user)
        .filter(pk__in=digests)
        .prefetch_related("decisions__by", "decisions__delegate")
    )
    waiting = [approval for approval in chosen if not approval.is_question]
    short = [(a, outlook(a)) for a in waiting if not is_long(a.subject)]
    context["items"] = [
        (a, ahead, digests[a.pk] not in ("", a.digest)) for a, ahead in short if not ahead.long_arguments
    ]
    context["too_long"] = [a for a in waiting if not any(a is item[0] for item in context["items"])]
    context["may_reject"] = all(events.REJECT in approval.offered for approval in waiting)
    status = status_of(context["refusal"]) if "refusal" in context else 200
    return render(request, "agentflow/approvals/several.html", context, status=status)


def _decide_each(
    request: HttpRequest, digests: dict[UUID, str]
) -> list[tuple[ApprovalRequest | None, bool, str]]:
    act, comment = request.POST.get("decision", ""), decision_page.comment_in(request)
    require_reason(act, comment)
    readable = readable_requests(request.user).defer("subject").in_bulk(digests)
    results = []
    for pk, digest in digests.items():
        try:
            words = decision_page.confirmation(
                decide(pk, act, by=request.user, digest=digest, comment=comment)
            )
            results.append((readable.get(pk), True, words))
        except Refused as refusal:
            results.append((readable.get(pk), False, str(refusal)))
    return results


def _read(ticked: list[str]) -> Iterator[tuple[UUID, str]]:
    for item in ticked:
        pk, _colon, digest = item.partition(":")
        with suppress(ValueError):
            yield UUID(pk), digest


def _matching(request: HttpRequest, via: str = "") -> Q:
    """Each word must be somewhere in the title, thread id, workflow or requester."""
    user: User = request.user
    places = ("title", "task__thread_id", "task__workflow__name", f"task__requester__{user.USERNAME_FIELD}")
    words = storable_text(request.GET.get("q", "")).split()[:MAX_WORDS]
    return Q(*(Q.create([(f"{via}{place}__icontains", word) for place in places], Q.OR) for word in words))


def _page(request: HttpRequest, rows: QuerySet[Any]) -> Any:
    """Rows are counted only a few pages past the one that is wanted."""
    wanted = request.GET.get("page", "")
    number = int(wanted) if wanted.isdecimal() and len(wanted) < 7 else 1
    pages, most = Paginator(rows, PAGE_SIZE), (number + PAGES_AHEAD) * PAGE_SIZE
    vars(pages)["count"] = count = rows.order_by().values("pk")[:most].count()
    shown: Any = pages.get_page(number)
    shown.object_list, shown.total = list(shown.object_list), f"{pages.num_pages}{'+' * (count == most)}"
    return shown
