"""A request, for somebody who has followed a link from a mail."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.accounts.locales import reading_as
from agentflow.machine.errors import Conflict, Forbidden, Refused
from agentflow.pages import files
from agentflow.pages.views import View, open_page, refused
from approvals import links, policy
from approvals.models import Link
from approvals.pages import sheet
from approvals.policy import Caller

_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"}


def with_link(view: Callable[..., HttpResponse]) -> View:
    """Hands the view a link that still works, and tells the holder of any other why it does not."""

    @wraps(view)
    def followed(request: HttpRequest, token: str, **route: Any) -> HttpResponse:
        link = links.find(token)
        with reading_as(link.user, request):
            try:
                _require_usable(request, link)
                response = view(request, link, **route)
            except Refused as refusal:
                # The title was in the mail, and says which request this was.
                about = link.request if isinstance(refusal, Conflict) else None
                response = refused(request, refusal, about=about)
        for name, value in _PRIVATE.items():
            response[name] = value
        return response

    return open_page(followed)


# No cookie gives any right here, so there is nothing to forge, and mail apps often keep no cookies.
@csrf_exempt
@with_link
@require_http_methods(["GET", "HEAD", "POST"])
def decision(request: HttpRequest, link: Link) -> HttpResponse:
    caller = Caller(link.user, link)
    if request.method != "POST":
        return sheet.show(request, caller, link.request)
    try:
        words = sheet.submit(request, caller, link.request)
    except Refused as refusal:
        link.refresh_from_db()
        _require_usable(request, link)
        return sheet.show(request, caller, link.request, refusal)
    return render(request, "agentflow/approvals/thanks.html", {"words": words})


@with_link
@require_safe
def file(request: HttpRequest, link: Link, sha256: str, number: int | None = None) -> HttpResponse:
    return files.serve(link.request.subject, sha256, number)


def _require_usable(request: HttpRequest, link: Link) -> None:
    if request.user.is_authenticated and request.user != link.user:
        names = {"owner": link.user.get_username(), "reader": request.user.get_username()}
        raise Forbidden(_("This link was sent to %(owner)s, and you are signed in as %(reader)s.") % names)
    policy.require_live(link, link.request, timezone.now())
