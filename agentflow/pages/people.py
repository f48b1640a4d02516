"""The admin's pages for people and programs."""

from django import forms
from django.contrib import messages
from django.contrib.auth import get_user_model
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agentflow.accounts import passwords
from agentflow.accounts.access import Right, require
from agentflow.accounts.namespaces import change_namespaces, namespaces_of
from agentflow.accounts.people import add_user, change_user, find_user, our_people, user_named
from agentflow.accounts.roles import Role, User, approver_groups, email_of, owns_users
from agentflow.accounts.tokens import confirm_tokens
from agentflow.machine.data.values import storable_text
from agentflow.machine.errors import Forbidden, Invalid
from agentflow.pages.account import change_tokens, token_number, tokens_of
from agentflow.pages.views import english_page

PAGE_SIZE = 100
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
    # Those that the page showed, so that saving it leaves alone any that the agent has made since.
    shown_namespaces = forms.CharField(widget=forms.HiddenInput, required=False)
    active = forms.BooleanField(label="May sign in and use tokens", required=False)

    def names(self, field: str) -> set[str]:
        return {name.strip() for name in self.cleaned_data[field].split(",") if name.strip()}


@english_page
@require_safe
def people(request: HttpRequest) -> HttpResponse:
    require(request.user, Right.MANAGE_PEOPLE)
    model, words = get_user_model(), storable_text(request.GET.get("q", "").strip())
    names = (model.USERNAME_FIELD, model.get_email_field_name(), "groups__name")
    matching = Q.create([(f"{name}__icontains", words) for name in names], connector=Q.OR)
    found = our_people().filter(matching).distinct().order_by(model.USERNAME_FIELD)
    shown = Paginator(found.prefetch_related("groups"), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(
        request,
        "agentflow/account/people.html",
        {"page": shown, "people": map(_describe, shown), "suspended": _with_suspended_tokens()},
    )


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def person(request: HttpRequest, name: str = "") -> HttpResponse:
    """Without a name, a new one."""
    require(request.user, Right.MANAGE_PEOPLE)
    user = find_user(name, only_ours=True) if name else None
    form = PersonForm(request.POST or None, initial=_initial(user) if user else {})
    del form.fields["name" if user else "active"]
    if not owns_users():
        _keep_to_our_own(form)
    if form.is_valid():
        try:
            return _save(request, user, form)
        except Invalid as refusal:
            form.add_error(None, str(refusal))
    context = {
        "form": form,
        "name": name,
        "tokens": user and tokens_of(user),
        "may_issue": user and _is_program(user),
        "may_confirm": True,
    }
    return render(request, "agentflow/account/person.html", context, status=422 if form.errors else 200)


@english_page
@require_POST
def mail_password_link(request: HttpRequest, name: str) -> HttpResponse:
    require(request.user, Right.MANAGE_PEOPLE)
    passwords.require_ours()
    passwords.mail_link(user := find_user(name))
    messages.success(request, f"A link is on its way to {email_of(user)}.")
    return redirect("agentflow:person", name)


@english_page
@require_POST
def their_tokens(request: HttpRequest, name: str) -> HttpResponse:
    require(request.user, Right.MANAGE_PEOPLE)
    user = find_user(name, only_ours=True)
    if "confirm" in request.POST:
        if confirm_tokens(user, token_number(request.POST["confirm"]), by=request.user):
            messages.success(request, "The token works again.")
        return redirect("agentflow:person", name)
    if "revoke" not in request.POST and not _is_program(user):
        raise Forbidden("A token acts in its owner's name, so people make their own.")
    return change_tokens(request, user, redirect("agentflow:person", name))


def _with_suspended_tokens() -> list[str]:
    owners = our_people().filter(agentflow_tokens__is_suspended=True).distinct()
    return sorted(owners.values_list(owners.model.USERNAME_FIELD, flat=True))


def _keep_to_our_own(form: PersonForm) -> None:
    """Inside a host project, people already have accounts there. Only a program gets a new one."""
    form.fields.pop("active", None)
    if "name" in form.fields:
        form.fields["name"].help_text = "That of their account in this project, or a new one for a program."
        form.fields["email"].label, form.fields["email"].required = "Email address, for a new program", False
    else:
        del form.fields["email"]


@transaction.atomic
def _save(request: HttpRequest, user: User, form: PersonForm) -> HttpResponse:
    given, by = form.cleaned_data, request.user
    roles, groups = given["roles"], form.names("groups")
    if not (user or owns_users()):
        user = user_named(given["name"])
        if user and our_people().filter(pk=user.pk).exists():
            raise Invalid(f"{given['name']} is on the People page already. Change their roles there.")
        if not (user or _are_a_programs(roles)):
            raise Invalid("Nobody has that user name. A person needs an account in this project first.")
    if user:
        email, active = (
            (given["email"], given["active"]) if owns_users() else (email_of(user), user.is_active)
        )
        change_user(user, email, roles, groups, active=active, by=by)
        messages.success(request, "Saved.")
    else:
        user = add_user(given["name"], given["email"], roles, groups, by=by)
        if not _is_program(user):
            passwords.mail_link(user)
            messages.success(
                request, f"Added. A link that sets the password is on its way to {email_of(user)}."
            )
    wanted, shown = form.names("namespaces"), form.names("shown_namespaces")
    change_namespaces(user, wanted - shown, shown - wanted, by=by)
    is_listed = our_people().filter(pk=user.pk).exists()
    return redirect("agentflow:person", user.get_username()) if is_listed else redirect("agentflow:people")


def _initial(user: User) -> dict[str, object]:
    return _describe(user) | dict.fromkeys(("namespaces", "shown_namespaces"), ", ".join(namespaces_of(user)))


def _roles(user: User) -> list[Role]:
    """Unlike `roles_of`, also those of somebody who is not active."""
    names = {group.name for group in user.groups.all()}
    return [role for role in ROLES if role.group_name in names]


def _is_program(user: User) -> bool:
    return _are_a_programs(_roles(user))


def _are_a_programs(roles: list[Role]) -> bool:
    return bool(roles) and set(roles) <= {Role.AGENT, Role.DELEGATE}


def _describe(user: User) -> dict[str, object]:
    return {
        "name": user.get_username(),
        "email": email_of(user),
        "roles": _roles(user),
        "groups": ", ".join(approver_groups(user)),
        "active": user.is_active,
    }
