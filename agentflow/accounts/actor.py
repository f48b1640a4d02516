"""Who is asking. Every page and route reads through an `Actor`, so none can forget to limit what it shows."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Model, QuerySet, TextField
from django.utils.translation import gettext as _

from agentflow import engine
from agentflow.accounts.models import Token
from agentflow.accounts.people import find_user, our_people
from agentflow.accounts.rights import Right
from agentflow.accounts.roles import User, roles_of
from agentflow.machine.data.values import storable_text
from agentflow.machine.errors import Forbidden, NotFound
from agentflow.records.models import Batch, Effect, Limit, Pause, Task, Worker, Workflow
from agentflow.records.models.worker import WorkerQuerySet
from agentflow.records.prepared import Given, Prepared

M = TypeVar("M", bound=Model)
_call = Prepared(lambda: Task.objects.filter(thread_id=Given(1, TextField())).exclude(tool=""))


class Route(StrEnum):
    """How we know that it is that person."""

    SESSION = "session"
    TOKEN = "token"
    LINK = "link"
    # Another account's token, which may carry people's decisions.
    DELEGATE = "delegate"
    # Code in the server's own process has named them.
    PYTHON = "python"


@dataclass(frozen=True)
class Actor:
    user: User
    route: Route = Route.PYTHON
    # With the route of that name, the mailed link or the account that speaks for `user`.
    link: Any = None
    delegate: User = None

    @property
    def name(self) -> str:
        return str(self.user.get_username())

    def may(self, right: Right) -> bool:
        return not roles_of(self.user).isdisjoint(right.roles)

    def require(self, right: Right) -> None:
        if not self.may(right):
            words = {"act": _(right.words), "role": " or ".join(right.roles)}
            raise Forbidden(_("To %(act)s you need the %(role)s role.") % words, "role_needed")

    def acting_for(self, name: str | None) -> "Actor":
        if name is None:
            return self
        self.require(Right.ACT_FOR)
        person = Actor(find_user(name), Route.DELEGATE, delegate=self.user)
        person.require(Right.DECIDE)
        return person

    def tasks(self, right: Right = Right.READ_OWN) -> QuerySet[Task]:
        """Those on which the actor has this right."""
        self.require(right)
        tasks = Task.objects.select_related("workflow", "version", "requester").defer("version__definition")
        return tasks if self.may(Right.READ_ALL) else tasks.filter(requester=self.user)

    def task(self, thread_id: str, right: Right = Right.READ_OWN) -> Task:
        wanted = {"thread_id": storable_text(thread_id)}
        if task := self.tasks(right).filter(**wanted).first():
            return task
        if Task.objects.filter(**wanted).exists():
            self.require(Right.READ_ALL)
        raise NotFound(f"There is no task {thread_id[:200]!r}.")

    def call(self, call_id: str, right: Right = Right.READ_OWN) -> Task:
        self.require(right)
        task = _call.first(storable_text(call_id))
        if task and (task.requester_id == self.user.pk or self.may(Right.READ_ALL)):
            return task
        raise NotFound(f"There is no call {call_id[:200]!r}.")

    def own_call(self, call_id: str) -> Task:
        if (task := self.call(call_id, Right.START)).requester_id != self.user.pk:
            raise Forbidden("Only the agent that asked for a call can run it.")
        return task

    def rows(self, model: type[M], right: Right = Right.READ_OWN) -> QuerySet[M]:
        """Of a model whose rows belong to tasks, such as checkpoints or effects."""
        self.require(right)
        rows = model._default_manager.all()
        return rows if self.may(Right.READ_ALL) else rows.filter(task__requester=self.user)

    def effect(self, effect_id: UUID, right: Right) -> Effect:
        if effect := self.rows(Effect, right).filter(pk=effect_id).first():
            return effect
        raise NotFound("There is no such effect.")

    def batches(self, right: Right = Right.READ_ALL) -> QuerySet[Batch]:
        self.require(right)
        return Batch.objects.select_related("by")

    def batch(self, batch_id: UUID, right: Right = Right.READ_ALL) -> Batch:
        return engine.find_batch(batch_id, self.batches(right))

    def workflows(self, right: Right = Right.READ_TABLES) -> QuerySet[Workflow]:
        self.require(right)
        return Workflow.objects.all()

    def workers(self) -> WorkerQuerySet:
        self.require(Right.READ_ALL)
        return Worker.objects.answering()

    def pauses(self) -> dict[str, Pause]:
        """By action."""
        self.require(Right.READ_ALL)
        return Pause.objects.in_bulk()

    def limits(self) -> dict[str, Limit]:
        """Those that operators have set, by action."""
        self.require(Right.READ_ALL)
        return Limit.objects.in_bulk()

    def people(self) -> QuerySet[User]:
        self.require(Right.MANAGE_PEOPLE)
        return our_people()

    def person(self, name: str) -> User:
        self.require(Right.MANAGE_PEOPLE)
        return find_user(name, only_ours=True)

    def tokens(self, owner: User) -> QuerySet[Token]:
        if owner != self.user:
            self.require(Right.MANAGE_PEOPLE)
        return Token.objects.filter(user=owner).order_by("pk")
