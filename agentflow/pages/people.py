"""The admin's pages for people and programs."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agentflow.accounts import passwords
from agentflow.accounts.actor import Actor
from agentflow.accounts.namespaces import change_namespaces, namespaces_of
from agentflow.accounts.people import add_user, change_user, user_named
from agentflow.accounts.policies import change_policies, policies_of
from agentflow.accounts.rights import Right
from agentflow.accounts.roles import Role, User, approver_groups, email_of, owns_users
from agentflow.accounts.tokens import confirm_tokens
from agentflow.machine.data.values import Data
from agentflow.machine.errors import Conflict, Forbidden, Invalid
from agentflow.pages.account import change_tokens
from agentflow.pages.forms import Done, cleaned, handle, whole_number
from agentflow.pages.paging import paged
from agentflow.pages.search import matching
from agentflow.pages.views import Request, english_page, live

_SETS = ("roles", "groups", "namespaces", "policies")
ROLES = {
    Role.APPROVER: "decides the requests addressed to it",
    Role.OPERATOR: "reads, starts and recovers all tasks",
    Role.AUDITOR: "reads everything",
    Role.ADMIN: "publishes tables and manages people",
    Role.AGENT: "starts, reads and signals its own tasks",
    Role.DELEGATE: "carries other people's decisions, as a chat bot does",
}


class PersonForm(forms.Form):
    name = forms.CharField(label="User name", max_length=150)
    email = forms.EmailField(label="Email address")
    roles = forms.TypedMultipleChoiceField(
        choices=[(role.value, f"{role}: {words}") for role, words in ROLES.items()],
        coerce=Role,
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    groups = forms.CharField(help_text="Separated by commas. A gate's policy can name them.", required=False)
    namespaces = forms.CharField(
        label="Namespaces of the store",
        help_text="For an agent, separated by commas. Its token reaches these, and any that it makes.",
        required=False,
    )
    policies = forms.CharField(
        help_text="For an agent that runs elsewhere, separated by commas. With none, it has the default one.",
        required=False,
    )
    active = forms.BooleanField(
        label="May sign in and use tokens",
        help_text="Turning this off ends their sessions, tokens and mailed links for good.",
        required=False,
    )
    # What the page showed, so that saving it takes back nothing that somebody else has changed since.
    shown = forms.JSONField(widget=forms.HiddenInput, required=False)

    def merged(self, stored: Data) -> Data:
        """What is stored now, with the changes that were made on this page."""
        typed, shown = _as_sets(cleaned(self)), self.cleaned_data["shown"]
        now = _as_sets(stored)
        then = (
            now | _as_sets(shown)
            if isinstance(shown, dict)
            else now | {"namespaces": set(), "policies": set()}
        )
        for name in typed.keys() & now.keys():
            if name in _SETS:
                typed[name] = (now[name] - (then[name] - typed[name])) | (typed[name] - then[name])
            elif typed[name] == then[name]:
                typed[name] = now[name]
        return now | typed


def _reach(user: User) -> Data:
    return {"namespaces": ", ".join(namespaces_of(user)), "policies": ", ".join(policies_of(user))}


def _as_sets(values: Data) -> Data:
    def names(value: Any) -> set[str]:
        return {
            str(name).strip() for name in (value if isinstance(value, list) else str(value).split(","))
        } - {""}

    return {name: names(value) if name in _SETS else value for name, value in values.items()}


@english_page
@require_safe
def people(request: Request) -> HttpResponse:
    everybody = request.actor.people()
    name, email = everybody.model.USERNAME_FIELD, everybody.model.get_email_field_name()
    found = everybody.filter(matching(request.GET.get("q", ""), name, email, "groups__name")).distinct()
    shown = paged(request, found.prefetch_related("groups"), name)
    suspended = everybody.filter(agentflow_tokens__is_suspended=True).values_list(name, flat=True)
    context = {
        "page": shown,
        "count": found.count(),
        "people": map(_describe, shown),
        "suspended": sorted(set(suspended)),
    }
    return live(request, "agentflow/account/people.html", context)


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def person(request: Request, name: str = "") -> HttpResponse:
    """Without a name, a new one."""
    request.actor.require(Right.MANAGE_PEOPLE)
    user = request.actor.person(name) if name else None
    stored = _describe(user) | _reach(user) if user else {}
    form = PersonForm(request.POST or None, initial=stored | {"shown": stored})
    del form.fields["name" if user else "active"]
    if not owns_users():
        _keep_to_our_own(form)
    context = {
        "form": form,
        "name": name,
        "tokens": user and request.actor.tokens(user),
        "may_issue": user and _is_program(user),
        "may_confirm": True,
    }
    return handle(
        request,
        lambda: _save(request.actor, user, form.merged(stored)),
        lambda: live(request, "agentflow/account/person.html", context),
    )


@english_page
@require_POST
def mail_password_link(request: Request, name: str) -> HttpResponse:
    request.actor.require(Right.MANAGE_PEOPLE)
    passwords.require_ours()
    user, back = request.actor.person(name), reverse("agentflow:person", args=[name])
    return handle(request, lambda: Done(back, passwords.send_link(user)), lambda: redirect(back))


@english_page
@require_POST
def their_tokens(request: Request, name: str) -> HttpResponse:
    user, back = request.actor.person(name), reverse("agentflow:person", args=[name])

    def confirm() -> Done:
        if not confirm_tokens(user, whole_number(request.POST["confirm"]) or 0, by=request.user):
            raise Conflict("That token is no longer suspended.")
        return Done(back, "The token works again.")

    if "confirm" in request.POST:
        return handle(request, confirm, lambda: redirect(back))
    if "revoke" not in request.POST and not _is_program(user):
        raise Forbidden("A token acts in its owner's name, so people make their own.")
    return change_tokens(request, user, back)


def _keep_to_our_own(form: PersonForm) -> None:
    """Inside a host project, people already have accounts there. Only a program gets a new one."""
    form.fields.pop("active", None)
    if "name" in form.fields:
        form.fields["name"].help_text = "That of their account in this project, or a new one for a program."
        form.fields["email"].label, form.fields["email"].required = "Email address, for a new program", False
    else:
        del form.fields["email"]


@transaction.atomic
def _save(actor: Actor, user: User, given: Data) -> Done:
    roles, groups, by = [Role(role) for role in given["roles"]], given["groups"], actor.user
    message, warning = "Saved.", ""
    if not (user or owns_users()):
        user = user_named(given["name"])
        if user and actor.people().filter(pk=user.pk).exists():
            raise Invalid(f"{given['name']} is on the People page already. Change their roles there.")
        if not (user or _are_a_programs(roles)):
            raise Invalid("Nobody has that user name. A person needs an account in this project first.")
    if user:
        email, active = (
            (given["email"], given["active"]) if owns_users() else (email_of(user), user.is_active)
        )
        change_user(user, email, roles, groups, active=active, by=by)
    else:
        user, message = add_user(given["name"], given["email"], roles, groups, by=by), "Added."
        try:
            message += "" if _is_program(user) else f" {passwords.send_link(user)}"
        except Conflict as refusal:
            warning = str(refusal)
    wanted, held = given["namespaces"], set(namespaces_of(user))
    change_namespaces(user, wanted - held, held - wanted, by=by)
    wanted, held = given["policies"], set(policies_of(user))
    change_policies(user, wanted - held, held - wanted, by=by)
    is_listed = actor.people().filter(pk=user.pk).exists()
    url = (
        reverse("agentflow:person", args=[user.get_username()]) if is_listed else reverse("agentflow:people")
    )
    return Done(url, message, warning)


def _roles(user: User) -> list[Role]:
    """Unlike `roles_of`, also those of somebody who is not active."""
    names = {group.name for group in user.groups.all()}
    return [role for role in ROLES if role.group_name in names]


def _is_program(user: User) -> bool:
    return _are_a_programs(_roles(user))


def _are_a_programs(roles: list[Role]) -> bool:
    return bool(roles) and set(roles) <= {Role.AGENT, Role.DELEGATE}


def _describe(user: User) -> Data:
    return {
        "name": user.get_username(),
        "email": email_of(user),
        "roles": _roles(user),
        "groups": ", ".join(approver_groups(user)),
        "active": user.is_active,
    }
