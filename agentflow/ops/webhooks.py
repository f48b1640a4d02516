"""Delivering webhooks, at least once, as the Standard Webhooks specification has them."""

import base64
import hmac
import logging
import time
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models.functions import Now

from agentflow.machine.values import storable_text
from agentflow.records.models import Webhook

EVERY_SECONDS = 0.5
BATCH = 200
SILENCE_SECONDS = 15
# If the worker that is sending one dies, another takes it after this.
CLAIM = timedelta(minutes=1)
# Seconds before each retry, three days in all.
WAITS = (2, 10, 60, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)

logger = logging.getLogger(__name__)


def deliver() -> int:
    """A failure ends the batch, as the rest would fail too."""
    if not getattr(settings, "AGENTFLOW_WEBHOOK_URL", "") or (webhook := _claim()) is None:
        return 0
    import httpx

    with httpx.Client(timeout=SILENCE_SECONDS) as client:
        for sent in range(1, BATCH + 1):
            try:
                request = client.stream(
                    "POST", settings.AGENTFLOW_WEBHOOK_URL, content=webhook.body, headers=_headers(webhook)
                )
                with request as response:
                    problem = "" if response.is_success else f"It answered {response.status_code}."
            except httpx.HTTPError as error:
                problem = f"{type(error).__name__}: {error}"
            if problem:
                _postpone(webhook, problem)
                return sent - 1
            webhook.delete()
            if sent == BATCH or (webhook := _claim()) is None:
                break
    return sent


@transaction.atomic
def _claim() -> Webhook | None:
    due = Webhook.objects.filter(due_at__lte=Now()).order_by("due_at")
    if webhook := due.select_for_update(skip_locked=True).first():
        webhook.attempts += 1
        Webhook.objects.filter(pk=webhook.pk).update(attempts=webhook.attempts, due_at=Now() + CLAIM)
    return webhook


def _headers(webhook: Webhook) -> dict[str, str]:
    identity, now = f"msg_{webhook.pk.hex}", str(int(time.time()))
    key = base64.b64decode(settings.AGENTFLOW_WEBHOOK_SECRET.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{identity}.{now}.{webhook.body}".encode(), "sha256")
    return {
        "Content-Type": "application/json",
        "webhook-id": identity,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _postpone(webhook: Webhook, problem: str) -> None:
    is_over = webhook.attempts > len(WAITS)
    due_at = None if is_over else Now() + timedelta(seconds=WAITS[webhook.attempts - 1])
    Webhook.objects.filter(pk=webhook.pk).update(due_at=due_at, error=storable_text(problem))
    if is_over or webhook.attempts == 1:
        logger.warning("A webhook %s. %s", "is given up" if is_over else "will be tried again", problem)
