"""The admin's pages for people and programs."""

from django import forms
from django.contrib import messages
from django.contrib.auth import get_user_model
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agentflow.accounts import passwords
from agentflow.accounts.access import Right, require
from agentflow.accounts.people import add_user, change_user, find_user
from agentflow.accounts.roles import Role, User, approver_groups, email_of
from agentflow.machine.errors import Forbidden, Invalid
from agentflow.machine.values import storable_text
from agentflow.pages.account import change_tokens, tokens_of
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
    active = forms.BooleanField(label="May sign in and use tokens", required=False)

    def clean_groups(self) -> list[str]:
        return [name.strip() for name in self.cleaned_data["groups"].split(",") if name.strip()]


@english_page
@require_safe
def people(request: HttpRequest) -> HttpResponse:
    require(request.user, Right.MANAGE_PEOPLE)
    model, words = get_user_model(), storable_text(request.GET.get("q", "").strip())
    names = (model.USERNAME_FIELD, model.get_email_field_name(), "groups__name")
    matching = Q.create([(f"{name}__icontains", words) for name in names], connector=Q.OR)
    found = model._default_manager.filter(matching).distinct().order_by(model.USERNAME_FIELD)
    shown = Paginator(found.prefetch_related("groups"), PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "agentflow/account/people.html", {"page": shown, "people": map(_describe, shown)})


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def person(request: HttpRequest, name: str = "") -> HttpResponse:
    """Without a name, a new one."""
    require(request.user, Right.MANAGE_PEOPLE)
    user = find_user(name) if name else None
    form = PersonForm(request.POST or None, initial=_describe(user) if user else {})
    del form.fields["name" if user else "active"]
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
    }
    return render(request, "agentflow/account/person.html", context, status=422 if form.errors else 200)


@english_page
@require_POST
def mail_password_link(request: HttpRequest, name: str) -> HttpResponse:
    require(request.user, Right.MANAGE_PEOPLE)
    passwords.mail_link(user := find_user(name))
    messages.success(request, f"A link is on its way to {email_of(user)}.")
    return redirect("agentflow:person", name)


@english_page
@require_POST
def their_tokens(request: HttpRequest, name: str) -> HttpResponse:
    require(request.user, Right.MANAGE_PEOPLE)
    user = find_user(name)
    if "revoke" not in request.POST and not _is_program(user):
        raise Forbidden("A token acts in its owner's name, so people make their own.")
    return change_tokens(request, user, redirect("agentflow:person", name))


def _save(request: HttpRequest, user: User, form: PersonForm) -> HttpResponse:
    if user:
        change_user(user, by=request.user, **form.cleaned_data)
        messages.success(request, "Saved.")
    else:
        user = add_user(by=request.user, **form.cleaned_data)
        if not _is_program(user):
            passwords.mail_link(user)
            messages.success(
                request, f"Added. A link that sets the password is on its way to {email_of(user)}."
            )
    return redirect("agentflow:person", user.get_username())


def _roles(user: User) -> list[Role]:
    """Unlike `roles_of`, also those of somebody who is not active."""
    names = {group.name for group in user.groups.all()}
    return [role for role in ROLES if role.group_name in names]


def _is_program(user: User) -> bool:
    return bool(roles := set(_roles(user))) and roles <= {Role.AGENT, Role.DELEGATE}


def _describe(user: User) -> dict[str, object]:
    return {
        "name": user.get_username(),
        "email": email_of(user),
        "roles": _roles(user),
        "groups": ", ".join(approver_groups(user)),
        "active": user.is_active,
    }
