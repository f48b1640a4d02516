"""What every page does."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseServerError
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.template.response import SimpleTemplateResponse
from django.urls import reverse
from django.utils import translation
from django.utils.cache import patch_vary_headers
from django.utils.translation import gettext as _

from agentflow.accounts.locales import reading_as
from agentflow.machine.errors import Conflict, Forbidden, NotFound, Refused, TooLarge
from agentflow.pages.inputs import typed

View = Callable[..., HttpResponseBase]

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def status_of(refusal: Refused) -> int:
    statuses = {Forbidden: 403, NotFound: 404, Conflict: 409, TooLarge: 413}
    return next((status for kind, status in statuses.items() if isinstance(refusal, kind)), 422)


def refused(request: HttpRequest, refusal: Refused, **more: Any) -> HttpResponse:
    context = {"refusal": refusal, "typed": typed(request.POST)} | more
    return render(request, "agentflow/refused.html", context, status=status_of(refusal))


def open_page(view: View, language: str = "") -> View:
    """In the reader's language and zone, with a refusal shown as a page that names its cause.

    The headers are set here and not in middleware, so that they hold inside any Django project.
    """

    @wraps(view)
    def shown(request: HttpRequest, *arguments: Any, **route: Any) -> HttpResponseBase:
        with reading_as(request.user, request, language):
            try:
                response = view(request, *arguments, **route)
            except Refused as refusal:
                response = refused(request, refusal)
            if isinstance(response, SimpleTemplateResponse):
                response.render()
        response.headers.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.headers.setdefault("Cache-Control", "private, no-cache")
        return response

    return shown


def page(view: View, language: str = "") -> View:
    """An `open_page` that asks for a sign-in."""

    @wraps(view)
    def signed_in(request: HttpRequest, **route: Any) -> HttpResponseBase:
        if request.user.is_authenticated:
            return view(request, **route)
        if is_partial(request):
            return HttpResponse(status=401)  # The page says so itself, and keeps what is being typed.
        sign_in = f"{reverse('agentflow:sign-in')}?{urlencode({'next': request.get_full_path()})}"
        if request.method == "POST":
            why = Forbidden(_("Your session had ended, so nothing was done. Sign in, and try again."))
            return refused(request, why, sign_in=sign_in)
        return redirect(sign_in)

    return open_page(signed_in, language)


# Operators' and admins' pages are not translated, and half a page in each language would help nobody.
english_page = partial(page, language="en")


def is_partial(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers


def live(request: HttpRequest, template: str, context: dict[str, Any]) -> HttpResponse:
    """The page, or for a poll only its partial named `live`."""
    response = render(request, template + "#live" * is_partial(request), context)
    patch_vary_headers(response, ["HX-Request"])
    return response


@open_page
def missing(request: HttpRequest, exception: Exception) -> HttpResponse:
    raise NotFound(_("There is no page at this address."))


@open_page
def forged(request: HttpRequest, reason: str = "") -> HttpResponse:
    raise Forbidden(
        _("The form is out of date, or cookies are blocked. Go back, reload the page and try again.")
    )


def broken(request: HttpRequest) -> HttpResponse:
    """Asks nothing of the database, which may be what has failed."""
    with translation.override(translation.get_language_from_request(request)):
        return HttpResponseServerError(render_to_string("agentflow/broken.html"))
