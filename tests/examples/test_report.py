import asyncio
import hashlib
from contextlib import ExitStack, closing

import pypdfium2
import pytest

from agentflow import File, engine
from agentflow.examples.models import Report
from agentflow.ops.demo.mailbox import Mailbox, serving
from tests.support.inline import answer, context, run
from tests.support.processes import free_port
from tests.support.tables import REPORT, publish_report


class Refusing(Mailbox):
    async def handle_RCPT(self, server, session, envelope, address, options):
        return (
            "550 No such user"
            if address.startswith("b@")
            else await super().handle_RCPT(server, session, envelope, address, options)
        )


class Full(Mailbox):
    async def handle_DATA(self, server, session, envelope):
        return "552 Mailbox full"


class SilentAfterData(Mailbox):
    async def handle_DATA(self, server, session, envelope):
        await super().handle_DATA(server, session, envelope)
        await asyncio.sleep(60)


@pytest.fixture
def send(cast, settings, tmp_path):
    """Runs an approved report against a mail server of the given class."""
    with ExitStack() as stack:

        def run_against(kind, stalling=False, listening=True):
            box = kind(tmp_path / "mail")
            box.stalling = stalling
            settings.EMAIL_HOST, settings.EMAIL_TIMEOUT = "127.0.0.1", 0.5
            settings.EMAIL_PORT = stack.enter_context(serving(box)) if listening else free_port()
            publish_report()
            task = run(
                engine.start("report", {"quarter": 1, "recipients": ["a@example.com", "b@example.com"]})
            )
            answer(task, cast.approver)
            return run(task), list(box.messages().values())

        yield run_against


def test_the_pdf_holds_the_queried_figures_and_is_what_is_mailed(send):
    task, [mail] = send(Mailbox)
    report = File.of(context(task)["report"])
    [attachment] = mail.iter_attachments()
    assert hashlib.sha256(attachment.get_content()).hexdigest() == report.sha256
    assert (task.status, mail["To"], mail["Message-ID"]) == (
        "completed",
        "a@example.com, b@example.com",
        context(task)["email_id"],
    )
    with closing(pypdfium2.PdfDocument(report.read())) as pdf:
        text = pdf[0].get_textpage().get_text_bounded()
    regions = context(task)["regions"]
    assert len(regions) == 4
    assert all(f"{r['region']} {r['orders']:,} {r['revenue']:,}" in text for r in regions)


@pytest.mark.parametrize(
    ("kind", "options", "status", "cause"),
    [
        (Mailbox, {"stalling": True}, "queued", "timeout"),
        (Mailbox, {"listening": False}, "failed", "error"),
        (Refusing, {}, "failed", "error"),
        (Full, {}, "failed", "error"),
    ],
)
def test_a_send_that_certainly_did_nothing_says_so(send, kind, options, status, cause):
    task, mails = send(kind, **options)
    assert (task.status, task.cause, mails) == (status, cause, [])
    assert task.effects.get(action="send_report").status == "not_performed"


def test_compensation_makes_the_last_approved_report_current_again(flows):
    def report(decision):
        thread = flows.start("report", {"recipients": ["a@example.com"]})
        thread.decide(decision)
        return thread

    flows.publish(REPORT)
    flows.stub("send_report")
    _, approved, _, last = report("approve"), report("approve"), report("reject"), report("approve")
    last.compensate()
    assert Report.objects.get(is_current=True).sha256 == approved.context["report"]["sha256"]
    assert (last.status, last.task.reason) == ("compensated", "Still standing, with no undo: send_report.")


def test_silence_after_data_stops_the_task_instead_of_sending_twice(send, monkeypatch):
    monkeypatch.setattr("agentflow.actions.smtp.ACCEPTANCE_SECONDS", 0.5)
    task, mails = send(SilentAfterData)
    assert (task.status, len(mails)) == ("in_doubt", 1)
