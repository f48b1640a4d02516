"""Who may do what. Every page and route asks here; a gate's policy narrows `DECIDE` further."""

from enum import Enum

from django.db.models import QuerySet
from django.utils.translation import gettext as _
from django.utils.translation import gettext_noop

from agentflow.accounts.roles import Role, User, roles_of
from agentflow.machine.data.values import storable_text
from agentflow.machine.errors import Forbidden, NotFound
from agentflow.records.models import Task


class Right(Enum):
    START = "start tasks", (Role.AGENT, Role.OPERATOR)
    SIGNAL = "send events", (Role.AGENT, Role.OPERATOR)
    READ_OWN = "read tasks", (Role.AGENT, Role.OPERATOR, Role.AUDITOR)
    READ_STORE = "read the store", (Role.AGENT, Role.OPERATOR, Role.AUDITOR)
    WRITE_STORE = "write to the store", (Role.AGENT, Role.OPERATOR)
    WRITE_ALL_STORE = "write to every namespace of the store", (Role.OPERATOR,)
    READ_ALL = "read other people's tasks", (Role.OPERATOR, Role.AUDITOR)
    RECOVER = "recover tasks", (Role.OPERATOR,)
    DECIDE = gettext_noop("decide requests"), (Role.APPROVER,)
    ACT_FOR = "act on behalf of somebody", (Role.DELEGATE,)
    READ_TABLES = "read tables", (Role.ADMIN, Role.OPERATOR, Role.AUDITOR)
    PUBLISH = "change tables", (Role.ADMIN,)
    MANAGE_PEOPLE = "manage people", (Role.ADMIN,)

    def __init__(self, words: str, roles: tuple[Role, ...]) -> None:
        self.words, self.roles = words, roles


def may(user: User, right: Right) -> bool:
    return not roles_of(user).isdisjoint(right.roles)


def require(user: User, right: Right) -> None:
    if not may(user, right):
        words = {"act": _(right.words), "role": " or ".join(right.roles)}
        raise Forbidden(_("To %(act)s you need the %(role)s role.") % words)


def readable_tasks(user: User) -> QuerySet[Task]:
    require(user, Right.READ_OWN)
    tasks = Task.objects.select_related("workflow", "version", "requester").defer("version__definition")
    return tasks if may(user, Right.READ_ALL) else tasks.filter(requester=user)


def readable_task(user: User, thread_id: str) -> Task:
    wanted = {"thread_id": storable_text(thread_id)}
    task = readable_tasks(user).filter(**wanted).first()
    if task is None:
        if Task.objects.filter(**wanted).exists():
            require(user, Right.READ_ALL)
        raise NotFound(f"There is no task {thread_id[:200]!r}.")
    return task
