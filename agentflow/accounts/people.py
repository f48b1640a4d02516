"""Adding people, and letting them in."""

import secrets
from collections.abc import Iterable

from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.contrib.auth.tokens import default_token_generator
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from agentflow.accounts.models import Token
from agentflow.accounts.roles import ROLE_PREFIX, Role, User
from agentflow.machine.errors import Invalid, NotFound, did_you_mean
from agentflow.machine.values import sha256, storable_text
from agentflow.records import audit


@transaction.atomic
def add_user(name: str, email: str, roles: Iterable[Role], groups: Iterable[str] = ()) -> User:
    roles, groups = sorted(set(roles)), sorted(set(groups))
    if bad := [g for g in groups if g.startswith(ROLE_PREFIX) or not (0 < len(g) <= 100 and g.isprintable())]:
        raise Invalid(f"{bad[0]!r} cannot be the name of a group.")
    model = get_user_model()
    user = model(**{model.USERNAME_FIELD: name, model.get_email_field_name(): email})
    user.set_unusable_password()
    try:
        user.full_clean()
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from None
    user.save()
    names = [*(role.group_name for role in roles), *groups]
    user.groups.set(Group.objects.get_or_create(name=group)[0] for group in names)
    audit.record_system(None, "add_user", name[:100], roles=roles, groups=groups)
    return user


def find_user(name: str) -> User:
    model = get_user_model()
    user = model._default_manager.filter(**{model.USERNAME_FIELD: storable_text(name)}).first()
    if user is None:
        names = model._default_manager.values_list(model.USERNAME_FIELD, flat=True)
        raise NotFound(f"There is no user {name!r}.{did_you_mean(name, names)}")
    return user


def set_password_link(user: User) -> str:
    """Good once, for as long as Django's PASSWORD_RESET_TIMEOUT."""
    parts = [urlsafe_base64_encode(str(user.pk).encode()), default_token_generator.make_token(user)]
    return f"{settings.AGENTFLOW_PUBLIC_URL}{reverse('agentflow:set-password', args=parts)}"


@transaction.atomic
def issue_token(user: User) -> str:
    secret = f"af_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(user=user, sha256=sha256(secret))
    audit.record_system(None, "issue_token", user.get_username()[:100], token=token.pk)
    return secret


def user_with_token(secret: str) -> User | None:
    token = Token.objects.select_related("user").filter(sha256=sha256(secret)).first()
    return token.user if token and token.user.is_active else None
