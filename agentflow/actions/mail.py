from collections.abc import Sequence
from typing import Annotated

from django.core.mail import EmailMessage
from pydantic import Field
from typing_extensions import TypedDict

from agentflow import File, NotPerformed, Step, action
from agentflow.actions import smtp
from agentflow.machine.data.text import spell_out
from agentflow.machine.errors import Refused

# A header's line may have 998 characters, and can be folded only at a space.
MAX_SUBJECT = 900


class Sent(TypedDict):
    email_id: str


@action(emits="email_sent", effect="external", timeout=smtp.ACCEPTANCE_SECONDS + 120)
def send_email(
    step: Step,
    to: Annotated[list[smtp.Address], Field(min_length=1, max_length=100)],
    subject: Annotated[str, Field(max_length=MAX_SUBJECT)],
    body: str,
    attachments: Sequence[File] = (),
) -> Sent:
    """Send an email."""
    message = EmailMessage(spell_out(subject), body, to=to)
    try:
        for file in attachments:
            message.attach(file.name, file.read(), file.content_type)
    except Refused as refusal:
        raise NotPerformed(str(refusal)) from None
    return {"email_id": smtp.send(message, step.key)}
