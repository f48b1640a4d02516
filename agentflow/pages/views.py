"""What every signed-in page does."""

from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRefresh

from agentflow.machine.errors import Conflict, Forbidden, NotFound, Refused, TooLarge

View = Callable[..., HttpResponse]


def status_of(refusal: Refused) -> int:
    statuses = {Forbidden: 403, NotFound: 404, Conflict: 409, TooLarge: 413}
    return next((status for kind, status in statuses.items() if isinstance(refusal, kind)), 422)


def page(view: View) -> View:
    """Asks for a sign-in, and shows a refusal as a page that names its cause."""

    @wraps(view)
    def signed_in(request: HttpRequest, **route: Any) -> HttpResponse:
        if not request.user.is_authenticated:
            if request.headers.get("HX-Request"):
                return HttpResponseClientRefresh()
            return redirect(f"{reverse('agentflow:sign-in')}?{urlencode({'next': request.get_full_path()})}")
        try:
            return view(request, **route)
        except Refused as refusal:
            return render(request, "agentflow/refused.html", {"refusal": refusal}, status=status_of(refusal))

    return signed_in
