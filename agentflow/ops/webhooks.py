"""Delivering webhooks, at least once, as the Standard Webhooks specification has them."""

import logging
from datetime import timedelta
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import transaction
from django.db.models import Exists
from django.db.models.functions import Now
from django.utils import timezone

from agentflow.actions.http import retry_after
from agentflow.machine.values import sha256, storable_text
from agentflow.records.models import Installation, Webhook

if TYPE_CHECKING:
    import httpx

EVERY_SECONDS = 0.5
BATCH = 200
SILENCE_SECONDS = 15
# If the worker that is sending one dies, another takes it after this.
CLAIM = timedelta(minutes=1)
# Seconds before each retry, three days in all.
WAITS = (2, 10, 60, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)
GONE = "It answered 410, so nothing more is sent until AGENTFLOW_WEBHOOK_URL or its secret changes."

logger = logging.getLogger(__name__)


def deliver() -> int:
    """A failure ends the batch, as the rest would fail too."""
    if not getattr(settings, "AGENTFLOW_WEBHOOK_URL", "") or (webhook := _claim()) is None:
        return 0
    if Installation.current().webhooks_gone == _receiver():
        _give_up_all()
        return 0
    import httpx

    with httpx.Client(timeout=SILENCE_SECONDS) as client:
        for sent in range(1, BATCH + 1):
            try:
                request = client.stream(
                    "POST", settings.AGENTFLOW_WEBHOOK_URL, content=webhook.body, headers=_headers(webhook)
                )
                with request as response:
                    if not response.is_success:
                        _heed(webhook, response)
                        return sent - 1
            except httpx.HTTPError as error:
                _postpone(webhook, f"{type(error).__name__}: {error}")
                return sent - 1
            webhook.delete()
            if sent == BATCH or (webhook := _claim()) is None:
                break
    return sent


@transaction.atomic
def _claim() -> Webhook | None:
    is_paused = Exists(Installation.objects.filter(webhooks_wait_until__gt=Now()))
    due = Webhook.objects.filter(~is_paused, due_at__lte=Now()).order_by("due_at")
    if webhook := due.select_for_update(skip_locked=True).first():
        webhook.attempts += 1
        Webhook.objects.filter(pk=webhook.pk).update(attempts=webhook.attempts, due_at=Now() + CLAIM)
    return webhook


def _headers(webhook: Webhook) -> dict[str, str]:
    """With a signature for each secret, so that the receiver can change over at its own pace."""
    import standardwebhooks

    identity, now = f"msg_{webhook.pk.hex}", timezone.now()
    secrets = settings.AGENTFLOW_WEBHOOK_SECRET.replace(",", " ").split()
    signatures = (standardwebhooks.Webhook(secret).sign(identity, now, webhook.body) for secret in secrets)
    return {
        "Content-Type": "application/json",
        "webhook-id": identity,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }


def _receiver() -> str:
    return sha256(f"{settings.AGENTFLOW_WEBHOOK_URL} {settings.AGENTFLOW_WEBHOOK_SECRET}")


def _heed(webhook: Webhook, response: "httpx.Response") -> None:
    if response.status_code == 410:
        Installation.objects.update_or_create(pk=1, defaults={"webhooks_gone": _receiver()})
        _give_up_all()
        logger.warning("Webhooks are given up. %s", GONE)
        return
    if asked := min(retry_after(response.headers) or 0, WAITS[-1]):
        until = timezone.now() + timedelta(seconds=asked)
        Installation.objects.update_or_create(pk=1, defaults={"webhooks_wait_until": until})
    _postpone(webhook, f"It answered {response.status_code}.", at_least=asked)


def _give_up_all() -> None:
    Webhook.objects.exclude(due_at=None).update(due_at=None, error=GONE)


def _postpone(webhook: Webhook, problem: str, at_least: float = 0) -> None:
    is_over = webhook.attempts > len(WAITS)
    due_at = None if is_over else Now() + timedelta(seconds=max(WAITS[webhook.attempts - 1], at_least))
    Webhook.objects.filter(pk=webhook.pk).update(due_at=due_at, error=storable_text(problem))
    if is_over or webhook.attempts == 1:
        logger.warning("A webhook %s. %s", "is given up" if is_over else "will be tried again", problem)
