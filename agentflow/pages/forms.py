"""The one way in which a page handles its form."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _

from agentflow.accounts import submissions
from agentflow.machine.data.values import dumps
from agentflow.machine.errors import Invalid, Refused
from agentflow.pages.views import CSRF_FIELD, Request, status_of

# `{% form_keys %}` gives each form a new value for it.
ONCE_FIELD = "once"


class Done(NamedTuple):
    """Where to go, and what to say there."""

    url: str = ""
    message: str = ""
    # Something that was asked for and did not happen.
    warning: str = ""
    # Any JSON, for a form that shows its result itself.
    detail: Any = None


def handle(
    request: Request,
    act: Callable[[], Done],
    show: Callable[[], HttpResponse],
    finish: Callable[[Done], HttpResponse] | None = None,
) -> HttpResponse:
    """A GET is shown. A POST is acted on once: a double click or a reload gets the first result again.

    After a refusal, `show` gives the form with what was typed, or a redirect to the page that it is on.
    """
    if request.method != "POST":
        return show()
    try:
        done = Done(*submissions.once(_content(request), act)) if request.POST.get(ONCE_FIELD) else act()
    except Refused as refusal:
        return with_refusal(request, show(), refusal)
    if finish:
        return finish(done)
    messages.success(request, done.message)
    messages.error(request, done.warning)
    return redirect(done.url or request.get_full_path())


def with_refusal(request: Request, response: HttpResponse, refusal: Refused) -> HttpResponse:
    if isinstance(response, TemplateResponse):
        response.context_data = (response.context_data or {}) | {"refusal": refusal}
        response.status_code = status_of(refusal)
    else:
        messages.error(request, str(refusal))
    return response


def cleaned(form: forms.BaseForm) -> dict[str, Any]:
    if not form.is_valid():
        raise Invalid(_("Nothing was done. Correct what is marked below."))
    return form.cleaned_data


def whole_number(typed: object) -> int | None:
    """None unless it is one that a database column can hold."""
    return int(text) if (text := str(typed).strip()).isdecimal() and len(text) < 19 else None


def _content(request: Request) -> str:
    fields = [(name, values) for name, values in request.POST.lists() if name != CSRF_FIELD]
    for name, uploads in request.FILES.lists():
        for upload in uploads:
            fields.append((name, [sha256(chunk).hexdigest() for chunk in upload.chunks()]))
            upload.seek(0)
    return dumps([str(request.user.pk), request.get_full_path(), sorted(fields)])
