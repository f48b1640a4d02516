"""A person's own settings and API tokens."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_http_methods, require_POST

from agentflow.accounts.locales import LANGUAGES, preferences_of, reading_as, save_preferences, time_zones
from agentflow.accounts.roles import User, approver_groups, roles_of
from agentflow.accounts.tokens import issue_token, revoke_tokens, user_with_token
from agentflow.pages.forms import Done, cleaned, handle, whole_number
from agentflow.pages.views import Request, live, page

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
def account(request: Request) -> HttpResponse:
    user: User = request.user
    form = PreferencesForm(request.POST or None, initial=vars(preferences_of(user)))

    def save() -> Done:
        save_preferences(user, **cleaned(form))
        with reading_as(user):
            return Done(message=_("Your settings are saved."))

    context = {
        "form": form,
        "tokens": request.actor.tokens(user),
        "roles": sorted(roles_of(user)),
        "groups": approver_groups(user),
    }
    return handle(request, save, lambda: live(request, "agentflow/account/account.html", context))


@page
@require_POST
def own_tokens(request: Request) -> HttpResponse:
    return change_tokens(request, request.user, reverse("agentflow:account"))


def change_tokens(request: Request, owner: User, back: str) -> HttpResponse:
    """A new token is shown only in answer to its form, and never put in a cookie or a session."""
    posted, by = request.POST, request.user

    def revoke() -> Done:
        revoke_tokens(owner, whole_number(posted["revoke"]) or 0, by=by)
        return Done(back, _("The token is revoked."))

    def issue() -> Done:
        return Done(back, detail=issue_token(owner, posted.get("name", "").strip(), by=by))

    def show_token(done: Done) -> HttpResponse:
        context = {"secret": done.detail if user_with_token(done.detail) else "", "back": back}
        response = live(request, "agentflow/account/new_token.html", context)
        response["Cache-Control"] = "no-store"
        return response

    if "revoke" in posted:
        return handle(request, revoke, lambda: redirect(back))
    return handle(request, issue, lambda: redirect(back), show_token)
