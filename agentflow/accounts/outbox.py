"""Mail to people. It is queued in the transaction that causes it, and workers send it, at least once."""

import logging
import re
import smtplib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from email.utils import parseaddr
from typing import Any

from django.conf import settings
from django.core.mail import EmailMultiAlternatives, get_connection
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.template.loader import render_to_string
from django.urls import get_script_prefix, reverse

from agentflow.accounts.addresses import in_ascii
from agentflow.accounts.locales import reading_as
from agentflow.accounts.models import Mail
from agentflow.accounts.roles import User, email_of
from agentflow.machine.text import spell_out
from agentflow.machine.values import sha256, storable_text

EVERY_SECONDS = 0.5
BATCH = 50
# If the worker that is sending a mail dies, another takes it after this.
CLAIM = timedelta(minutes=2)
# With a server that has answered. To give up while it filters a message would send that message twice.
PATIENCE = timedelta(seconds=90)
# The wait between attempts doubles from the first to the longest.
FIRST_WAIT, LONGEST_WAIT = 2, 300
GIVE_UP_AFTER = timedelta(days=3)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Letter:
    subject: str
    heading: str
    lines: Sequence[str]
    button: str = ""
    url: str = ""
    # Somebody's own words.
    quote: str = ""
    small_print: str = ""
    # In the place of a button.
    code: str = ""


# By kind. None means that the mail has become pointless, and it is dropped.
composers: dict[str, Callable[[Mail], Letter | None]] = {}


def queue(kind: str, user_ids: Iterable[Any], key: str, **detail: Any) -> None:
    mails = (Mail(user_id=user_id, kind=kind, key=key, detail=detail) for user_id in user_ids)
    Mail.objects.bulk_create(mails, ignore_conflicts=True)


def public_url(route: str, *arguments: Any) -> str:
    """Never from a request's Host header, which its sender chooses."""
    path = reverse(f"agentflow:{route}", args=arguments).removeprefix(get_script_prefix())
    return f"{settings.AGENTFLOW_PUBLIC_URL}/{path}"


def stuck() -> QuerySet[Mail]:
    return Mail.objects.filter(sent_at=None, due_at__isnull=False).exclude(error="")


def given_up() -> QuerySet[Mail]:
    """Lately."""
    return Mail.objects.filter(sent_at=None, due_at=None, created_at__gt=Now() - 2 * GIVE_UP_AFTER)


def deliver() -> int:
    """Send what is due, and return how many went. A failure ends the batch, as the rest would fail too."""
    sent = 0
    for _ in range(BATCH):
        if (mail := _claim()) is None:
            break
        try:
            sent += _send(mail)
        except Exception as error:
            _postpone(mail, error)
            break
    return sent


@transaction.atomic
def _claim() -> Mail | None:
    due = Mail.objects.filter(sent_at=None, due_at__lte=Now(), kind__in=composers).order_by("due_at", "pk")
    if mail := due.select_for_update(skip_locked=True).first():
        mail.attempts += 1
        Mail.objects.filter(pk=mail.pk).update(attempts=mail.attempts, due_at=Now() + CLAIM)
    return mail


def _send(mail: Mail) -> bool:
    if not settings.EMAIL_HOST:
        raise ConnectionError("AGENTFLOW_EMAIL_URL is not set.")
    user, stored = mail.user, Mail.objects.filter(pk=mail.pk)
    with reading_as(user):
        letter = composers[mail.kind](mail) if user.is_active and email_of(user) else None
        if letter is None:
            stored.delete()
            return False
        message = _message(mail, user, letter)
    with get_connection() as server:
        if smtp := getattr(server, "connection", None):
            smtp.sock.settimeout(PATIENCE.total_seconds())
        server.send_messages([message])
    stored.update(sent_at=Now(), due_at=None, error="")
    return True


def _message(mail: Mail, user: User, letter: Letter) -> EmailMultiAlternatives:
    domain = parseaddr(sender := in_ascii(settings.DEFAULT_FROM_EMAIL))[1].rpartition("@")[2]
    # The same on each attempt, so that a mail program can drop a repeat.
    identity = sha256(f"{mail.pk} {mail.key} {mail.created_at}")[:32]
    message = EmailMultiAlternatives(
        spell_out(letter.subject),
        render_to_string("agentflow/mail/letter.txt", {"letter": letter}),
        from_email=sender,
        to=[in_ascii(email_of(user))],
        headers={"Message-ID": f"<{identity}@{domain}>", "Auto-Submitted": "auto-generated"},
    )
    message.attach_alternative(
        render_to_string("agentflow/mail/letter.html", {"letter": letter}), "text/html"
    )
    return message


def _is_unknown_address(code: int, text: bytes) -> bool:
    """Any other refusal, such as one to relay, may be the fault of a setting that somebody will mend."""
    if detail := re.match(rb"5\.(\d+\.\d+)", text):
        return detail[1] in (b"1.1", b"1.2", b"1.3", b"1.6", b"1.10")
    return code == 550 and not re.search(rb"(?i)relay|auth|sender|denied|block|spam|polic|permit", text)


def _postpone(mail: Mail, error: Exception) -> None:
    stored, why = Mail.objects.filter(pk=mail.pk), storable_text(f"{type(error).__name__}: {error}")
    replies = error.recipients.values() if isinstance(error, smtplib.SMTPRecipientsRefused) else ()
    hopeless = (
        any(_is_unknown_address(*reply) for reply in replies)
        or stored.filter(created_at__lt=Now() - GIVE_UP_AFTER).exists()
    )
    wait = timedelta(seconds=min(FIRST_WAIT * 2 ** min(mail.attempts - 1, 20), LONGEST_WAIT))
    stored.update(error=why, due_at=None if hopeless else Now() + wait)
    if settings.EMAIL_HOST and (hopeless or mail.attempts == 1):
        logger.warning(
            "Mail to %s %s. %s", mail.user, "is given up" if hopeless else "will be tried again", why
        )
