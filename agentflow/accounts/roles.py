"""Roles and approver groups. Both are Django groups; a role's name has a prefix."""

from enum import StrEnum
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.contrib.postgres.expressions import ArraySubquery
from django.db import connection
from django.db.models import OuterRef, QuerySet

from agentflow.records.prepared import Given, Prepared

ROLE_PREFIX = "agentflow:"

# Whatever AUTH_USER_MODEL is. It needs Django's PermissionsMixin.
User = Any


class Role(StrEnum):
    AGENT = "agent"
    APPROVER = "approver"
    OPERATOR = "operator"
    AUDITOR = "auditor"
    ADMIN = "admin"
    DELEGATE = "delegate"

    @property
    def group_name(self) -> str:
        return ROLE_PREFIX + self


def groups_of(user: User) -> frozenset[str]:
    """Read once for each user object, which lives as long as one request."""
    if not (user.is_authenticated and user.is_active):
        return frozenset()
    if not hasattr(user, "_agentflow_groups"):
        user._agentflow_groups = frozenset(user.groups.values_list("name", flat=True))
    return frozenset(user._agentflow_groups)


def _with_groups() -> Any:
    model: Any = get_user_model()
    theirs = Group.objects.filter(**{model.groups.field.related_query_name(): OuterRef("pk")})
    users = model._default_manager.filter(pk=Given(1, model._meta.pk))
    return (
        users.select_related(None)
        .defer(None)
        .annotate(_agentflow_groups=ArraySubquery(theirs.values("name")))
    )


_by_pk = Prepared(_with_groups)


def read_again(user: User) -> User | None:
    """As the database has them now, groups and all."""
    return _by_pk.first(user._meta.pk.get_db_prep_value(user.pk, connection)) if user.pk is not None else None


def roles_of(user: User) -> set[Role]:
    """Being a superuser confers none."""
    groups = groups_of(user)
    return {role for role in Role if role.group_name in groups}


def holders(role: Role) -> QuerySet[User]:
    return get_user_model()._default_manager.filter(is_active=True, groups__name=role.group_name)


def tenure(user: User, role: Role) -> int | None:
    """Names this spell of the user's in the role. It is another if the role is taken away and given back."""
    mine = {user.groups.source_field_name: user, "group__name": role.group_name}
    found: int | None = user.groups.through.objects.filter(**mine).values_list("pk", flat=True).first()
    return found


def email_of(user: User) -> str:
    return str(getattr(user, user.get_email_field_name(), "") or "")


def approver_groups(user: User) -> list[str]:
    return sorted(group.name for group in user.groups.all() if not group.name.startswith(ROLE_PREFIX))
