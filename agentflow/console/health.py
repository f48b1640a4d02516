"""What holds work up, for the dashboard and for the task that it holds up."""

from dataclasses import dataclass

from django.conf import settings
from django.db.models.functions import Now
from django.urls import reverse

from agentflow.accounts import outbox
from agentflow.accounts.models import Token
from agentflow.console.filters import tasks_url
from agentflow.records.models import Pause, Task, Webhook, Worker
from agentflow.records.writable import why_not_writable

NO_WORKER = "No worker is running, so nothing moves. Start one with `agentflow worker`."


@dataclass(frozen=True)
class Trouble:
    words: str
    url: str = ""
    link: str = ""
    is_severe: bool = False


def troubles(workers: list[Worker]) -> list[Trouble]:
    found = [] if workers else [Trouble(NO_WORKER, is_severe=True)]
    if why := why_not_writable():
        found.append(Trouble(why, is_severe=True))
    known = {"", *(action for worker in workers for action in worker.actions)}
    due = Task.objects.filter(due_at__lte=Now()).exclude(action__in=known).values_list("action", flat=True)
    for action in due.distinct()[:5] if workers else ():
        found.append(Trouble(_lacking(action), tasks_url(action=action), "See its tasks", is_severe=True))
    for pause in Pause.objects.all():
        found.append(Trouble(_paused(pause), reverse("agentflow:actions"), "Resume it"))
    for mails, what in ((outbox.stuck(), "Mail is stuck"), (outbox.given_up(), "Mail was given up")):
        if last := mails.order_by("pk").last():
            words = f"{what}: {mails.count():,} to approvers or requesters. {last.error}"
            found.append(Trouble(words, is_severe=bool(settings.EMAIL_HOST)))
    if suspended := Token.objects.filter(is_suspended=True).count():
        found.append(
            Trouble(f"API tokens that a restore has suspended: {suspended:,}. An admin can confirm them.")
        )
    if webhook := Webhook.failing().last():
        found.append(
            Trouble(f"Webhooks have not been delivered: {Webhook.failing().count():,}. {webhook.error}")
        )
    return found


def obstacle(task: Task) -> str:
    """Why no worker will take a task that is due."""
    if task.due_at is None:
        return ""
    if pause := Pause.objects.filter(action=task.action).first():
        return _paused(pause)
    workers = list(Worker.objects.alive())
    if not workers:
        return NO_WORKER
    return _lacking(task.action) if task.action and not any(task.action in w.actions for w in workers) else ""


def _paused(pause: Pause) -> str:
    return f"{pause.by} has paused {pause.action}: {pause.reason}"


def _lacking(action: str) -> str:
    return f"No running worker has the action {action}. Check AGENTFLOW_ACTIONS."
