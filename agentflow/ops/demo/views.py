"""The demo's mailbox page. Outside the demo it does not exist."""

import hashlib
import re
from email.message import EmailMessage
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.machine.errors import NotFound
from agentflow.ops.demo.mailbox import Mailbox
from agentflow.pages.forms import Done, handle
from agentflow.pages.views import Request, english_page, live

SHOWN = 50


@english_page
@require_http_methods(["GET", "HEAD", "POST"])
def mailbox(request: Request) -> HttpResponse:
    box = _mailbox()

    def switch() -> Done:
        box.stalling = request.POST.get("stall") == "on"
        return Done()

    def show() -> HttpResponse:
        mails = [_describe(key, message) for key, message in list(box.messages().items())[:SHOWN]]
        return live(request, "agentflow/mailbox.html", {"stalling": box.stalling, "mails": mails})

    return handle(request, switch, show)


@english_page
@require_safe
def mailbox_attachment(request: HttpRequest, key: str, number: int) -> HttpResponse:
    attachments = _attachments(_mailbox().messages().get(key, EmailMessage()))
    if number >= len(attachments):
        raise NotFound("There is no such attachment.")
    name, content = attachments[number]
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(content, content_type="application/octet-stream", headers=headers)


def _mailbox() -> Mailbox:
    home = getattr(settings, "AGENTFLOW_HOME", None)
    if not (home and home.is_demo):
        raise NotFound("Only `agentflow demo` has a mailbox.")
    return Mailbox(home.mailbox)


def _describe(key: str, message: EmailMessage) -> dict[str, Any]:
    body = message.get_body(("plain",))
    text = body.get_content() if body else ""
    return {
        "key": key,
        # A letter's own link comes after anything that it quotes.
        "link": re.findall(rf"(?m)^{re.escape(settings.AGENTFLOW_PUBLIC_URL)}/\S+", text)[-1:],
        "subject": message["Subject"],
        "to": message["To"],
        "at": message["Date"] and message["Date"].datetime.astimezone(),
        "text": text,
        "attachments": [
            (name, hashlib.sha256(content).hexdigest()) for name, content in _attachments(message)
        ],
    }


def _attachments(message: EmailMessage) -> list[tuple[str, bytes]]:
    parts = (
        (part.get_filename("attachment"), part.get_payload(decode=True))
        for part in message.iter_attachments()
    )
    return [(name, content) for name, content in parts if isinstance(content, bytes)]
