"""Roles and approver groups. Both are Django groups; a role's name has a prefix."""

from enum import StrEnum
from typing import Any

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


def roles_of(user: User) -> set[Role]:
    """Being a superuser confers none."""
    groups = groups_of(user)
    return {role for role in Role if role.group_name in groups}
