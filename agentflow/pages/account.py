"""A person's own settings and API tokens."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_http_methods, require_POST

from agentflow.accounts.locales import LANGUAGES, preferences_of, reading_as, time_zones
from agentflow.accounts.models import Preferences, Token
from agentflow.accounts.roles import User, approver_groups, roles_of
from agentflow.accounts.tokens import issue_token, revoke_tokens
from agentflow.pages.views import page

_AUTOMATIC = ("", gettext_lazy("That of my browser"))


class PreferencesForm(forms.Form):
    language = forms.ChoiceField(
        label=gettext_lazy("Language"), choices=[_AUTOMATIC, *LANGUAGES.items()], required=False
    )
    time_zone = forms.ChoiceField(
        label=gettext_lazy("Time zone"),
        choices=lambda: [_AUTOMATIC, *((zone, zone) for zone in sorted(time_zones()))],
        required=False,
    )


@page
@require_http_methods(["GET", "HEAD", "POST"])
def account(request: HttpRequest) -> HttpResponse:
    user: User = request.user
    form = PreferencesForm(request.POST or None, initial=vars(preferences_of(user)))
    if form.is_valid():
        Preferences.objects.update_or_create(user=user, defaults=form.cleaned_data)
        with reading_as(user):
            messages.success(request, _("Your settings are saved."))
        return redirect("agentflow:account")
    context = {
        "form": form,
        "tokens": tokens_of(user),
        "roles": sorted(roles_of(user)),
        "groups": approver_groups(user),
    }
    return render(request, "agentflow/account/account.html", context)


@page
@require_POST
def own_tokens(request: HttpRequest) -> HttpResponse:
    return change_tokens(request, request.user, redirect("agentflow:account"))


def tokens_of(user: User) -> list[Token]:
    return list(Token.objects.filter(user=user).order_by("pk"))


def token_number(posted: str) -> int:
    """No token has the number 0."""
    return int(posted) if posted.isdecimal() and len(posted) < 19 else 0


def change_tokens(request: HttpRequest, owner: User, back: HttpResponse) -> HttpResponse:
    """A new token is shown in this one response, and never put in a cookie or a session."""
    if "revoke" in request.POST:
        if revoke_tokens(owner, token_number(request.POST["revoke"]), by=request.user):
            messages.success(request, _("The token is revoked."))
        return back
    secret = issue_token(owner, request.POST.get("name", "").strip(), by=request.user)
    response = render(
        request, "agentflow/account/new_token.html", {"secret": secret, "back": back["Location"]}
    )
    response["Cache-Control"] = "no-store"
    return response
