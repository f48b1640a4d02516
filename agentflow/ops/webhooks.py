"""Webhooks, as a channel of the outbox. They follow the Standard Webhooks specification."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

from django.conf import settings
from django.db.models.functions import Now

from agentflow import outbox
from agentflow.actions.http import retry_after
from agentflow.machine.data.values import dumps, sha256
from agentflow.records.clock import database_now
from agentflow.records.models import Installation, Message
from agentflow.records.models.message import WEBHOOK

if TYPE_CHECKING:
    import httpx

SILENCE_SECONDS = 15
GONE = "It answered 410, so nothing more is sent until AGENTFLOW_WEBHOOK_URL or its secret changes."


class WebhookChannel:
    waits: Sequence[int] = (2, 10, 60, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)

    def is_ready(self) -> bool:
        if not getattr(settings, "AGENTFLOW_WEBHOOK_URL", ""):
            return False
        if Installation.current().webhooks_gone == _receiver():
            Message.objects.filter(channel=WEBHOOK).exclude(due_at=None).update(due_at=None, error=GONE)
            return False
        return not Installation.objects.filter(webhooks_wait_until__gt=Now()).exists()

    @contextmanager
    def sending(self) -> Iterator[Callable[[Message], bool]]:
        import httpx

        with httpx.Client(timeout=SILENCE_SECONDS) as client:
            yield partial(self._send, client)

    def _send(self, client: "httpx.Client", webhook: Message) -> bool:
        headers = _headers(f"msg_{webhook.key}", body := dumps(webhook.detail))
        outbox.release_connection()
        with client.stream("POST", settings.AGENTFLOW_WEBHOOK_URL, content=body, headers=headers) as response:
            if response.is_success:
                return False
        if response.status_code == 410:
            Installation.objects.update_or_create(pk=1, defaults={"webhooks_gone": _receiver()})
            raise outbox.NotDelivered(GONE, is_hopeless=True)
        if asked := min(retry_after(response.headers) or 0, self.waits[-1]):
            until = database_now() + timedelta(seconds=asked)
            Installation.objects.update_or_create(pk=1, defaults={"webhooks_wait_until": until})
        raise outbox.NotDelivered(f"It answered {response.status_code}.", wait=asked)


def _headers(identity: str, body: str) -> dict[str, str]:
    """With a signature for each secret, so that the receiver can change over at its own pace."""
    import standardwebhooks

    now, secrets = database_now(), settings.AGENTFLOW_WEBHOOK_SECRET.replace(",", " ").split()
    signatures = (standardwebhooks.Webhook(secret).sign(identity, now, body) for secret in secrets)
    return {
        "Content-Type": "application/json",
        "webhook-id": identity,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }


def _receiver() -> str:
    return sha256(f"{settings.AGENTFLOW_WEBHOOK_URL} {settings.AGENTFLOW_WEBHOOK_SECRET}")
