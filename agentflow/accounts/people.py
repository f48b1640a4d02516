"""Adding people, and changing what they are."""

from collections.abc import Iterable

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction

from agentflow.accounts.roles import ROLE_PREFIX, Role, User
from agentflow.machine.errors import Invalid, NotFound, did_you_mean
from agentflow.machine.values import storable_text
from agentflow.records import audit


@transaction.atomic
def add_user(
    name: str, email: str, roles: Iterable[Role], groups: Iterable[str] = (), *, by: User = None
) -> User:
    if not any(map(str.isalnum, name)):
        raise Invalid("A user name needs a letter or a digit.")
    model = get_user_model()
    user = model(**{model.USERNAME_FIELD: name})
    user.set_unusable_password()
    audit.record_system(by, "add_user", name[:100], **_save(user, email, roles, groups))
    return user


@transaction.atomic
def change_user(
    user: User, email: str, roles: Iterable[Role], groups: Iterable[str], *, active: bool, by: User
) -> None:
    roles = set(roles)
    if user == by and not (active and Role.ADMIN in roles):
        raise Invalid("Only another admin can take your admin role away, so that one always remains.")
    user.is_active = active
    if not active:
        user.groups.clear()  # Given back below, as a new tenure, so that no old email link revives.
    audit.record_system(
        by, "change_user", user.get_username()[:100], active=active, **_save(user, email, roles, groups)
    )


def find_user(name: str) -> User:
    model = get_user_model()
    user = model._default_manager.filter(**{model.USERNAME_FIELD: storable_text(name)}).first()
    if user is None:
        names = model._default_manager.values_list(model.USERNAME_FIELD, flat=True)
        raise NotFound(f"There is no user {name[:150]!r}.{did_you_mean(name, names)}")
    return user


def _save(user: User, email: str, roles: Iterable[Role], groups: Iterable[str]) -> dict[str, object]:
    """Returns what the audit log should know."""
    roles, groups = sorted(set(roles)), sorted(set(groups))
    if bad := [g for g in groups if g.startswith(ROLE_PREFIX) or not (0 < len(g) <= 100 and g.isprintable())]:
        raise Invalid(f"{bad[0]!r} cannot be the name of a group.")
    setattr(user, user.get_email_field_name(), email)
    try:
        user.full_clean()
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from None
    user.save()
    names = [*(role.group_name for role in roles), *groups]
    user.groups.set(Group.objects.get_or_create(name=group)[0] for group in names)
    return {"email": email, "roles": roles, "groups": groups}
