"""Roles and approver groups. Both are Django groups; a role's name has a prefix.

Inside a host project, the groups that we manage have a prefix too, so that joining one can never confer
the permissions of the host's group of that name. A policy can still name a group that the host manages.
"""

from enum import StrEnum
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import CharField, F, Func, OuterRef, QuerySet, Value
from django.db.models.functions import Cast

ROLE_PREFIX = "agentflow:"
GROUP_PREFIX = f"{ROLE_PREFIX}group:"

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


def owns_users() -> bool:
    """False inside a host project, whose users' addresses, passwords and activation are its own business."""
    return bool(getattr(settings, "AGENTFLOW_OWNS_USERS", False))


def groups_of(user: User) -> frozenset[str]:
    """Read once for each user object, which lives as long as one request."""
    if not (user.is_authenticated and user.is_active):
        return frozenset()
    if not hasattr(user, "_agentflow_groups"):
        user._agentflow_groups = frozenset(user.groups.values_list("name", flat=True))
    return frozenset(name.removeprefix(GROUP_PREFIX) for name in user._agentflow_groups)


def members_field() -> str:
    """What a query on groups calls their users. A host project's user model may name it."""
    model: User = get_user_model()
    return str(model.groups.field.related_query_name())


def with_groups(users: QuerySet[User]) -> QuerySet[User]:
    """So that `groups_of` needs no query of its own."""
    theirs = Group.objects.filter(**{members_field(): OuterRef("pk")})
    annotated: QuerySet[User] = users.annotate(_agentflow_groups=ArraySubquery(theirs.values("name")))
    return annotated


def groups_now(user_id: Any) -> ArraySubquery:
    """`groups_of` in SQL. There are none if that user is not active."""
    model: Any = get_user_model()
    active = model._default_manager.filter(pk=user_id, is_active=True).values("pk")
    theirs = Group.objects.filter(**{f"{members_field()}__in": active})
    name = Func(F("name"), Value(f"^{GROUP_PREFIX}"), Value(""), function="regexp_replace")
    return ArraySubquery(theirs.values(plain=Cast(name, CharField())))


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
    """Those that we manage."""
    names = (group.name for group in user.groups.all())
    own = (n for n in names if n.startswith(GROUP_PREFIX) or (owns_users() and not n.startswith(ROLE_PREFIX)))
    return sorted({name.removeprefix(GROUP_PREFIX) for name in own})
