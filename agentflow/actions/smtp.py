"""Sending mail so that the engine can tell "certainly not sent" from "perhaps sent"."""

import re
import smtplib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from email.encoders import encode_base64
from email.mime.base import MIMEBase
from email.utils import parseaddr
from typing import Annotated

from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.core.validators import validate_email
from pydantic import AfterValidator
from pydantic_core import PydanticCustomError

from agentflow import NotPerformed
from agentflow.accounts.addresses import in_ascii
from agentflow.machine.data.text import spell_out

# RFC 5321 gives a server this long to accept a message, since it may filter it first.
ACCEPTANCE_SECONDS = 600


def _address(text: str) -> str:
    try:
        validate_email(text)
    except ValidationError:
        raise PydanticCustomError(
            "email_address", "{text} is not an email address", {"text": repr(text)}
        ) from None
    return text


# For an action's parameter.
Address = Annotated[str, AfterValidator(_address)]


def send(message: EmailMessage, key: str) -> str:
    """Send to every recipient or to none, and return the Message-ID, which is made from `key`.

    Until DATA, a server has nothing to deliver, so any failure is `NotPerformed`. So is its outright
    refusal of the message. Silence after DATA is neither, and is raised as it came.
    """
    backend = EmailBackend()
    if not backend.host:
        raise NotPerformed("AGENTFLOW_EMAIL_URL is not set.")
    where = f"The mail server at {backend.host}:{backend.port}"
    try:
        with _nothing_sent(where):
            message = _exact(message)
            sender = parseaddr(message.from_email)[1]
            message_id = message.extra_headers["Message-ID"] = f"<{key}@{sender.rpartition('@')[2]}>"
            content = message.message().as_bytes(linesep="\r\n")
            backend.open()
            server = backend.connection
            assert server is not None
            server.ehlo_or_helo_if_needed()
            _expect_acceptance(sender, *server.mail(sender))
            for recipient in message.recipients():
                _expect_acceptance(recipient, *server.rcpt(recipient))
            assert server.sock is not None
            server.sock.settimeout(ACCEPTANCE_SECONDS)
        try:
            _expect_acceptance("the message", *server.data(content))
        except smtplib.SMTPResponseException as reply:
            # Anything but a well-formed refusal may be an acceptance that arrived garbled.
            if 400 <= reply.smtp_code < 600:
                raise NotPerformed(f"{where} refused the message: {reply}") from reply
            raise
    finally:
        with suppress(OSError):
            backend.close()
    return message_id


def _exact(message: EmailMessage) -> EmailMessage:
    """A copy whose attachments arrive byte for byte. Sent as text, their line ends would be rewritten."""
    exact = copy(message)
    exact.from_email = in_ascii(message.from_email)
    exact.to, exact.cc, exact.bcc = ([*map(in_ascii, each)] for each in (message.to, message.cc, message.bcc))
    exact.attachments = [
        each if isinstance(each, MIMEBase) else _encoded(*each) for each in message.attachments
    ]
    return exact


def _encoded(name: str | None, content: str | bytes, content_type: str) -> MIMEBase:
    # Those two kinds may not be in base64.
    is_usable = re.fullmatch(r"(?!message/|multipart/)[\w.+-]+/[\w.+-]+", content_type, re.ASCII)
    part = MIMEBase(*(content_type if is_usable else "application/octet-stream").split("/"))
    if isinstance(content, str):
        part.set_param("charset", "utf-8")
    part.set_payload(content.encode() if isinstance(content, str) else content)
    encode_base64(part)
    part.add_header("Content-Disposition", "attachment", filename=spell_out(name or "attachment"))
    return part


@contextmanager
def _nothing_sent(where: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise NotPerformed(f"{where} took no message. {error}") from error


def _expect_acceptance(what: str, code: int, text: bytes) -> None:
    if not 200 <= code < 300:
        raise smtplib.SMTPResponseException(code, f"{what}: {text.decode(errors='replace')}")
