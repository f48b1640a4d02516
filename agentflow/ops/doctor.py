"""Checks of an installation. Each returns what is wrong, with its remedy."""

from collections.abc import Callable, Iterator

from django.db.models import Count, F, Q

from agentflow.machine.actions import registry
from agentflow.machine.derived import drift
from agentflow.records.models import Status, WorkflowVersion
from agentflow.records.models.workflow import program_of


def tables() -> Iterator[str]:
    """A version is live while new tasks start on it, or an old one still has actions or undos to run."""
    unfinished = Q(tasks__isnull=False, tasks__ended_at=None) | Q(
        tasks__status__in=[Status.COMPENSATING, Status.IN_DOUBT, Status.COMPENSATION_FAILED]
    )
    versions = WorkflowVersion.objects.annotate(live=Count("tasks", filter=unfinished))
    live = versions.filter(Q(live__gt=0) | Q(workflow__current=F("pk"))).order_by("workflow__name", "number")
    for pk, name, number, tasks in live.values_list("pk", "workflow__name", "number", "live"):
        if changes := drift(program_of(pk), registry):
            remedy = "Put the code back, or publish the table again once its tasks have ended."
            yield f"{name} version {number} (unfinished tasks: {tasks}): {'; '.join(changes)}. {remedy}"


CHECKS: dict[str, Callable[[], Iterator[str]]] = {"tables": tables}
