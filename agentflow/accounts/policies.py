"""Which policies an agent that runs elsewhere may name."""

from collections.abc import Iterable

from django.contrib.auth import get_user_model
from django.db import transaction

from agentflow.accounts.models import AgentPolicy
from agentflow.accounts.roles import User
from agentflow.machine.errors import Forbidden, Invalid, did_you_mean
from agentflow.records import audit
from agentflow.records.models import Workflow
from agentflow.records.models.workflow import program_of
from agentflow.records.prepared import Given, Prepared

DEFAULT_POLICY = "approval"
MOST_POLICIES = 10_000
_given = Prepared(lambda: AgentPolicy.objects.filter(user=Given(1, get_user_model()._meta.pk)))


def policies_of(user: User) -> list[str]:
    return sorted(row.name for row in _given.some(MOST_POLICIES, user.pk))


def policy_for(user: User, named: str | None) -> str:
    """An agent that has just one need not name it."""
    given = policies_of(user) or [DEFAULT_POLICY]
    name = named or (given[0] if len(given) == 1 else DEFAULT_POLICY)
    if name not in given:
        raise Forbidden(
            f"{user.get_username()} may not use the policy {name[:100]!r}, only {' or '.join(given)}. "
            "An admin can give it another on the People page.",
            "policy_not_given",
        )
    return name


def require_published(name: str) -> None:
    """The default one is published when it is first used."""
    versions = Workflow.objects.exclude(current=None).values_list("name", "current")
    known = {DEFAULT_POLICY, *(each for each, version in versions if program_of(version).table.for_outside)}
    if name not in known:
        hint = did_you_mean(name, known) or " An admin publishes one as a table with `for_outside: true`."
        raise Invalid(f"There is no policy {name[:100]!r}.{hint}")


@transaction.atomic
def change_policies(user: User, given: Iterable[str], taken: Iterable[str] = (), *, by: User = None) -> None:
    given, taken = sorted(set(given)), sorted(set(taken))
    for name in given:
        require_published(name)
        AgentPolicy.objects.get_or_create(user=user, name=name)
    if given or taken:
        AgentPolicy.objects.filter(user=user, name__in=taken).delete()
        audit.record_system(by, "change_policies", user.get_username()[:100], given=given, taken=taken)
