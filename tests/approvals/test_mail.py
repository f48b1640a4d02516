import socket
from contextlib import ExitStack

import pytest

from agentflow import engine, outbox
from agentflow.accounts.models import Preferences
from agentflow.ops import doctor
from agentflow.ops.demo.mailbox import Mailbox, serving
from agentflow.records.models import Message
from approvals import timers
from approvals.requests import open_request
from tests.support.inline import advance, answer, deliver, run
from tests.support.processes import reaches, until
from tests.support.tables import publish


@pytest.fixture
def smtp(settings):
    """Points Django at a real server for a handler. Until then, at a port that refuses."""
    settings.EMAIL_BACKEND, settings.EMAIL_HOST = "django.core.mail.backends.smtp.EmailBackend", "127.0.0.1"
    with ExitStack() as cleanup:
        closed = cleanup.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        settings.EMAIL_PORT = closed.getsockname()[1]
        yield lambda handler: setattr(settings, "EMAIL_PORT", cleanup.enter_context(serving(handler)))


def test_those_who_may_decide_are_mailed_and_reminded_until_they_have(ask, cast, post):
    task = ask("{quorum: 2, remind_every: 10m, editable: [amount]}", by=cast.agent)
    mails = post()
    assert {name: mail.subject for name, mail in mails.items()} == dict.fromkeys(
        ["approver", "finance"], "Approval needed: Approve flow"
    )
    assert (mails["finance"].path != mails["approver"].path, post()) == (True, {})
    assert mails["finance"].path in mails["finance"].alternatives[0].content
    answer(task, cast.approver)
    advance(601)
    assert {name: mail.subject for name, mail in post().items()} == {"finance": "Reminder: Approve flow"}
    answer(task, cast.finance, edits={"amount": 9})
    assert {name: mail.subject[:6] for name, mail in post().items()} == {"approver": "Edited"}


@pytest.mark.parametrize(
    ("end", "subject", "words"),
    [
        (lambda task, cast: answer(task, cast.approver), "Approved", "Decided by approver."),
        (
            lambda task, cast: answer(task, cast.approver, "reject", comment="Too\nmuch"),
            "Rejected",
            "> Too\n> much",
        ),
        (lambda task, cast: (advance(3601), run()), "Expired", "Outcome: Expired"),
        (lambda task, cast: engine.cancel(task, reason="No"), "Withdrawn", "Outcome: Withdrawn"),
    ],
)
def test_the_requester_is_told_the_outcome_and_unsent_invitations_are_dropped(
    ask, cast, post, end, subject, words
):
    task = ask(by=cast.agent)
    timers.fire()
    end(task, cast)
    [(name, mail)] = post().items()
    assert (name, mail.subject, words in mail.body) == ("agent", f"{subject}: Approve flow", True)


def test_a_mail_is_in_its_readers_language_and_zone(ask, cast, post):
    Preferences.objects.create(user=cast.finance, language="es", time_zone="Asia/Tokyo")
    deadline = open_request(ask()).deadline
    mails = post()
    assert mails["finance"].subject == "Aprobación pendiente: Approve flow"
    assert f"{(deadline.hour + 9) % 24:02}:{deadline:%M} JST" in mails["finance"].body
    assert f"{deadline:%H:%M} UTC" in mails["approver"].body


def test_a_dead_server_delays_mail_and_blocks_nothing(ask, cast, smtp, tmp_path):
    decided, waiting = ask(by=cast.agent), ask("{groups: [finance]}")
    answer(decided, cast.approver)
    timers.fire()
    assert (deliver(), run(decided).status) == (0, "completed")
    assert [mail.error.partition(":")[0] for mail in outbox.stuck("mail")] == ["ConnectionRefusedError"] * 2
    smtp(mailbox := Mailbox(tmp_path / "mail"))
    assert deliver() == 0
    advance(3)
    assert (deliver(), outbox.stuck("mail").count(), run(waiting).status) == (2, 0, "waiting")
    for message in mailbox.messages().values():
        assert [part.get_content_type() for part in message.iter_parts()] == ["text/plain", "text/html"]


def test_an_address_that_does_not_exist_is_given_up_and_holds_up_no_other(ask, smtp, tmp_path):
    class Picky(Mailbox):
        async def handle_RCPT(self, server, session, envelope, address, options):
            return (
                "550 Who?"
                if "approver" in address
                else await super().handle_RCPT(server, session, envelope, address, options)
            )

    smtp(Picky(tmp_path / "mail"))
    ask()
    timers.fire()
    assert deliver() + deliver() == 1
    assert Message.objects.filter(due_at=None, sent_at=None).get().user.username == "approver"


@pytest.mark.parametrize(
    "reply", ["554 Relay access denied", "550 5.7.1 Unable to relay", "550 Relaying denied"]
)
def test_a_refusal_to_relay_is_tried_again_and_doctor_names_it(ask, smtp, tmp_path, reply):
    class Closed(Mailbox):
        async def handle_RCPT(self, *_):
            return reply

    smtp(Closed(tmp_path / "mail"))
    ask()
    timers.fire()
    deliver()
    assert (outbox.stuck("mail").count(), outbox.given_up("mail").count()) == (2, 0)
    assert "elay" in " ".join(doctor.mail())


def test_mail_is_given_up_after_three_days_with_no_server(ask, cast, settings):
    settings.EMAIL_HOST = ""
    answer(ask(by=cast.agent), cast.approver)
    deliver()
    assert "AGENTFLOW_EMAIL_URL is not set" in outbox.stuck("mail").get().error
    advance(3 * 86400 + 1)
    assert (deliver(), Message.objects.get().due_at) == (0, None)


def test_a_models_text_stays_text_in_a_mail(ask, smtp, tmp_path):
    smtp(mailbox := Mailbox(tmp_path / "mail"))
    ask(
        "{title: '{context.t}', groups: [finance]}",
        t="<script>x</script> {{ 7|add:7 }}\r\nBcc: spy@example.com \u202egnp",
    )
    timers.fire()
    deliver()
    [message] = mailbox.messages().values()
    words = "<script>x</script> {{ 7|add:7 }}[U+000A]Bcc: spy@example.com [U+202E]gnp"
    assert (message["Subject"], message["Bcc"]) == (f"Approval needed: {words}", None)
    assert words in message.get_body(["plain"]).get_content()
    assert words.replace("<", "&lt;").replace(">", "&gt;") in message.get_body(["html"]).get_content()


def test_two_real_workers_send_each_mail_once_and_a_stalled_server_holds_up_no_step(
    worker, cast, tmp_path, provider_actions
):
    mailbox = Mailbox(tmp_path / "mail")
    mailbox.stalling = True
    publish("INIT | task_received | | | G\nG | approve | | look | @completed")
    with serving(mailbox) as port:
        for _ in range(2):
            worker(email_url=f"smtp://127.0.0.1:{port}?timeout=60")
        tasks = [engine.start("flow", {}) for _ in range(11)]
        until(lambda: Message.objects.filter(attempts=1).count() == 4 and Message.objects.count() == 22)
        answer(last := tasks[-1], cast.approver)
        reaches(last, "completed")
        mailbox.stalling = False
        until(lambda: not Message.objects.filter(sent_at=None).exists())
    identities = [message["Message-ID"] for message in mailbox.messages().values()]
    assert len(identities) == len(set(identities)) == Message.objects.count() >= 20


def test_the_requester_is_not_told_approved_while_a_gate_remains(cast, mailoutbox):
    publish("INIT | task_received | | | ONE\nONE | approve | | | TWO\nTWO | approve | | | @completed")
    task = engine.start("flow", {}, by=cast.operator)
    for _ in range(2):
        answer(task, cast.approver)
        deliver()
    subjects = [mail.subject for mail in mailoutbox if mail.to == [cast.operator.email]]
    assert subjects == ["Approved so far: Approve flow", "Approved: Approve flow"]
