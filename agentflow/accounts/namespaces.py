"""Which namespaces of the store an agent reaches: those that it made, and those that an admin gave it."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import QuerySet

from agentflow.accounts.actor import Actor
from agentflow.accounts.rights import Right
from agentflow.accounts.roles import User
from agentflow.machine.errors import Forbidden
from agentflow.records import audit
from agentflow.records.models import StoreItem, StoreNamespace
from agentflow.records.store import checked_name


def readable_items(actor: Actor) -> QuerySet[StoreItem]:
    actor.require(Right.READ_STORE)
    items = StoreItem.objects.all()
    return items if actor.may(Right.READ_ALL) else items.filter(namespace__in=namespaces_of(actor.user))


def require_reading(actor: Actor, namespace: str) -> None:
    actor.require(Right.READ_STORE)
    if not actor.may(Right.READ_ALL):
        _require_reach(actor.user, namespace)


@transaction.atomic
def require_writing(actor: Actor, namespace: str) -> None:
    """A namespace that nobody uses yet becomes the agent's own."""
    actor.require(Right.WRITE_STORE)
    if actor.may(Right.WRITE_ALL_STORE):
        return
    if not _is_in_use(checked_name(namespace)):
        made, is_new = StoreNamespace.objects.get_or_create(pk=namespace)
        if is_new:
            made.agents.add(actor.user)
    _require_reach(actor.user, namespace)


def namespaces_of(user: User) -> list[str]:
    return list(StoreNamespace.objects.filter(agents=user).order_by("pk").values_list("pk", flat=True))


@transaction.atomic
def change_namespaces(
    user: User, given: Iterable[str], taken: Iterable[str] = (), *, by: User = None
) -> None:
    given, taken = sorted(set(given)), sorted(set(taken))
    if given or taken:
        user.agentflow_namespaces.remove(*taken)
        user.agentflow_namespaces.add(
            *(StoreNamespace.objects.get_or_create(pk=checked_name(name))[0] for name in given)
        )
        audit.record_system(by, "change_namespaces", user.get_username()[:100], given=given, taken=taken)


def _require_reach(user: User, namespace: str) -> None:
    if _is_in_use(checked_name(namespace)) and namespace not in namespaces_of(user):
        raise Forbidden(
            f"The namespace {namespace!r} is not yours. An admin can give it to you on the People page."
        )


def _is_in_use(namespace: str) -> bool:
    has_rows = StoreItem.with_absent.filter(namespace=namespace).exists()
    return has_rows or StoreNamespace.objects.filter(pk=namespace).exists()
