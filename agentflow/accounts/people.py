"""Adding people, and changing what they are. Of a host project's users, only roles and groups are ours."""

from collections.abc import Collection, Iterable

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from agentflow.accounts.deactivation import end_access
from agentflow.accounts.roles import (
    GROUP_PREFIX,
    ROLE_PREFIX,
    Role,
    User,
    email_of,
    members_field,
    owns_users,
)
from agentflow.machine.data.values import storable_text
from agentflow.machine.errors import Forbidden, Invalid, NotFound, did_you_mean
from agentflow.records import audit


@transaction.atomic
def add_user(
    name: str, email: str, roles: Iterable[Role], groups: Iterable[str] = (), *, by: User = None
) -> User:
    """A new account."""
    if not any(map(str.isalnum, name)):
        raise Invalid("A user name needs a letter or a digit.")
    model = get_user_model()
    names = model._default_manager.values_list(model.USERNAME_FIELD, flat=True)
    _refuse_other_case(
        name, [*names.filter(**{f"{model.USERNAME_FIELD}__iexact": storable_text(name)})], "user"
    )
    user = model(**{model.USERNAME_FIELD: name})
    user.set_unusable_password()
    _save(user, email)
    audit.record_system(by, "add_user", name[:100], email=email, **_give(user, roles, groups))
    return user


@transaction.atomic
def change_user(
    user: User, email: str, roles: Iterable[Role], groups: Iterable[str], *, active: bool, by: User
) -> None:
    if not owns_users() and (email, active) != (email_of(user), user.is_active):
        raise Forbidden(
            "Addresses and activation belong to the project that agentflow runs in. Change them there."
        )
    roles = set(roles)
    if user == by and not (active and Role.ADMIN in roles):
        raise Invalid("Only another admin can take your admin role away, so that one always remains.")
    if owns_users():
        # On reactivation too, for whatever was handed out meanwhile.
        if active != user.is_active:
            end_access(user, by)
        user.is_active = active
        _save(user, email)
        if not active:
            user.groups.clear()  # Given back below, as a new tenure, so that no old email link revives.
    said = {"active": active, "email": email} | _give(user, roles, groups)
    audit.record_system(by, "change_user", user.get_username()[:100], **said)


def our_people() -> QuerySet[User]:
    """Inside a host project, only those of its users who have one of our roles or groups."""
    everybody = get_user_model()._default_manager.all()
    ours = everybody.filter(groups__name__startswith=ROLE_PREFIX).values("pk")
    return everybody if owns_users() else everybody.filter(pk__in=ours)


def user_named(name: str) -> User | None:
    model = get_user_model()
    return model._default_manager.filter(**{model.USERNAME_FIELD: storable_text(name)}).first()


def find_user(name: str, only_ours: bool = False) -> User:
    """A near miss is looked for only among our own people."""
    user, ours = user_named(name), our_people()
    if user is None or (only_ours and not ours.filter(pk=user.pk).exists()):
        names = ours.values_list(ours.model.USERNAME_FIELD, flat=True)
        raise NotFound(f"There is no user {name[:150]!r}.{did_you_mean(name, names)}")
    return user


def people_with(ids: Iterable[object]) -> QuerySet[User]:
    return get_user_model()._default_manager.filter(pk__in=ids)


def _refuse_other_case(name: str, known: Collection[str], what: str) -> None:
    """People would take the two for one. A pair that is stored already is left alone."""
    if name not in known and (twin := next((each for each in known if each.lower() == name.lower()), None)):
        raise Invalid(
            f"{name!r} differs only by case from the {what} {twin!r}. Use that one, or another name."
        )


def _save(user: User, email: str) -> None:
    setattr(user, user.get_email_field_name(), email)
    try:
        user.full_clean()
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from None
    user.save()


def _give(user: User, roles: Iterable[Role], groups: Iterable[str]) -> dict[str, object]:
    """These and no others of ours. Returns what the audit log should know."""
    roles, groups = sorted(set(roles)), sorted(set(groups))
    if bad := [g for g in groups if g.startswith(ROLE_PREFIX) or not (0 < len(g) <= 100 and g.isprintable())]:
        raise Invalid(f"{bad[0]!r} cannot be the name of a group.")
    prefix = "" if owns_users() else GROUP_PREFIX
    for group in groups:
        stored = (
            Group.objects.filter(name__iexact=prefix + group)
            .exclude(**{members_field(): None})
            .values_list("name", flat=True)
        )
        _refuse_other_case(
            group, [name.removeprefix(prefix) for name in stored] or set(groups) - {group}, "group"
        )
    names = [*(role.group_name for role in roles), *(prefix + group for group in groups)]
    hosts = [] if owns_users() else list(user.groups.exclude(name__startswith=ROLE_PREFIX))
    user.groups.set([*hosts, *(Group.objects.get_or_create(name=name)[0] for name in names)])
    return {"roles": roles, "groups": groups}
