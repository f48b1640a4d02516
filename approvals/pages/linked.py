"""A request, for somebody who has followed a link from a mail."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.accounts.locales import reading_as
from agentflow.machine.data.values import sha256
from agentflow.machine.errors import Conflict, Forbidden, Refused
from agentflow.pages import files, inputs
from agentflow.pages.views import View, open_page, refused, status_of
from agentflow.records.clock import database_now
from approvals import codes, links, policy
from approvals.decisions import OUTCOMES
from approvals.models import Link
from approvals.pages import decision_page
from approvals.policy import Caller

_PRIVATE = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Robots-Tag": "noindex"}


def with_link(view: Callable[..., HttpResponse], for_strangers: Callable[..., HttpResponse]) -> View:
    """Hands `view` a link that still works, in its owner's browser. Any other gets `for_strangers`."""

    @wraps(view)
    def followed(request: HttpRequest, token: str, **route: Any) -> HttpResponse:
        link = links.find(token)
        is_owner = request.user == link.user or codes.is_known(
            link, request.COOKIES.get(_cookie_name(link), "")
        )
        with reading_as(link.user, request):
            try:
                _require_usable(request, link, is_owner)
                response = view(request, link, **route) if is_owner else for_strangers(request, link)
            except Refused as refusal:
                about = link.request if is_owner and isinstance(refusal, Conflict) else None
                response = refused(request, refusal, about=about, sign_in=_sign_in_url(request, link))
        for name, value in _PRIVATE.items():
            response[name] = value
        return response

    return open_page(followed)


def _decide(request: HttpRequest, link: Link) -> HttpResponse:
    caller = Caller(link.user, link)
    if request.method != "POST":
        return decision_page.show(request, caller, link.request)
    if "digest" not in request.POST:  # The code's form, sent twice or from a second tab.
        return redirect(request.path)
    try:
        words = decision_page.submit(request, caller, link.request)
    except Refused as refusal:
        link.refresh_from_db()
        _require_usable(request, link, is_owner=True)
        return decision_page.show(request, caller, link.request, refusal)
    return render(request, "agentflow/approvals/thanks.html", {"words": words})


def _ask_for_code(request: HttpRequest, link: Link) -> HttpResponse:
    """It shows nothing of the request, nor whose link this is."""
    codes.require_tries_left(link)
    refusal = None
    try:
        if "code" in request.POST:
            return _remembered(request, link, codes.redeem(link, request.POST["code"]))
        if "digest" in request.POST:
            raise Forbidden(_("Nothing was decided, because we do not know this browser."))
        if request.method == "POST":
            codes.mail_code(link)
            return redirect(f"{request.path}?sent")
    except Refused as refused_with:
        refusal = refused_with
        link.refresh_from_db()
        codes.require_tries_left(link)
    context = {
        "refusal": refusal,
        "typed": inputs.typed(request.POST),
        "has_code": bool(refusal or "sent" in request.GET) and codes.has_live_code(link, database_now()),
        "days": codes.BROWSER_DAYS,
        "sign_in": _sign_in_url(request, link),
    }
    return render(
        request, "agentflow/approvals/code.html", context, status=status_of(refusal) if refusal else 200
    )


def _serve_file(request: HttpRequest, link: Link, sha256: str, number: int | None = None) -> HttpResponse:
    return files.serve(link.request.subject, sha256, number)


def _refuse_file(request: HttpRequest, link: Link) -> HttpResponse:
    raise Forbidden(_("Open the link in the mail first."))


# Django's CSRF check needs an Origin, which `no-referrer` withholds. `_require_usable` stands in for it.
decision = csrf_exempt(require_http_methods(["GET", "HEAD", "POST"])(with_link(_decide, _ask_for_code)))
file = require_safe(with_link(_serve_file, _refuse_file))


def _require_usable(request: HttpRequest, link: Link, is_owner: bool) -> None:
    # Whoever holds a forwarded link must not be able to post from a page of theirs in its owner's browser.
    if request.method == "POST" and request.headers.get("Sec-Fetch-Site", "none") not in (
        "same-origin",
        "none",
    ):
        raise Forbidden(_("This form was sent from another site, so nothing was done."))
    if request.user.is_authenticated and request.user != link.user:
        names = {"owner": link.user.get_username(), "reader": request.user.get_username()}
        raise Forbidden(_("This link was sent to %(owner)s, and you are signed in as %(reader)s.") % names)
    if not is_owner and link.request.status in OUTCOMES.values():
        raise Conflict(policy.noting_successor(link.request, _("This request has already been decided.")))
    policy.require_live(link, link.request, database_now())


def _remembered(request: HttpRequest, link: Link, cookie: str) -> HttpResponse:
    response = redirect(request.path)
    response.set_cookie(
        _cookie_name(link),
        cookie,
        max_age=timedelta(days=codes.BROWSER_DAYS),
        path=request.path.rpartition("/links/")[0] + "/links/",
        secure=settings.AGENTFLOW_PUBLIC_URL.startswith("https:"),
        httponly=True,
        samesite="Lax",
    )
    return response


def _cookie_name(link: Link) -> str:
    """Several people may share a browser."""
    return f"agentflow_browser_{sha256(f'{settings.AGENTFLOW_PUBLIC_URL} {link.user_id}')[:12]}"


def _sign_in_url(request: HttpRequest, link: Link) -> str:
    there = urlencode({"next": reverse("agentflow:decision", args=[link.request_id])})
    return "" if request.user.is_authenticated else f"{reverse('agentflow:sign-in')}?{there}"
