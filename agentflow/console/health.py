"""What holds work up, for the dashboard."""

from dataclasses import dataclass

from django.conf import settings
from django.db.models.functions import Now
from django.urls import reverse

from agentflow import engine, outbox
from agentflow.accounts.models import Token
from agentflow.console.filters import tasks_url
from agentflow.records.models import Pause, Task, Worker
from agentflow.records.models.message import MAIL, WEBHOOK
from agentflow.records.writable import why_not_writable


@dataclass(frozen=True)
class Trouble:
    words: str
    url: str = ""
    link: str = ""
    is_severe: bool = False


def troubles(workers: list[Worker]) -> list[Trouble]:
    actions_page = reverse("agentflow:actions")
    found = [
        Trouble(why, is_severe=True) for why in (engine.why_no_worker("", workers), why_not_writable()) if why
    ]
    if served := {action for worker in workers if not worker.problem for action in ("", *worker.served)}:
        due = (
            Task.objects.filter(due_at__lte=Now()).exclude(action__in=served).values_list("action", flat=True)
        )
        for action in due.distinct()[:5]:
            why = engine.why_no_worker(action, workers)
            found.append(Trouble(why, tasks_url(action=action), "See its tasks", is_severe=True))
    if silent := engine.silent_workers().count():
        words = f"Workers that fell silent during an attempt: {silent:,}."
        found.append(Trouble(words, actions_page, "Say whether they have ended"))
    for pause in Pause.objects.all():
        found.append(
            Trouble(f"{pause.by} has paused {pause.action}: {pause.reason}", actions_page, "Resume it")
        )
    for messages, what, is_severe in (
        (outbox.stuck(MAIL), "Mail is stuck: {:,} to approvers or requesters.", settings.EMAIL_HOST),
        (outbox.given_up(MAIL), "Mail was given up: {:,} to approvers or requesters.", settings.EMAIL_HOST),
        (outbox.stuck(WEBHOOK) | outbox.given_up(WEBHOOK), "Webhooks have not been delivered: {:,}.", False),
    ):
        if count := messages.count():
            found.append(
                Trouble(f"{what.format(count)} {outbox.last_error(messages)}", is_severe=bool(is_severe))
            )
    if suspended := Token.objects.filter(is_suspended=True).count():
        found.append(
            Trouble(f"API tokens that a restore has suspended: {suspended:,}. An admin can confirm them.")
        )
    return found
