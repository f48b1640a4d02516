"""The failure that agentflow exists to prevent, caused and mended in the demo as a newcomer would."""

import hashlib
import re

import psycopg
from playwright.sync_api import expect

from agentflow.home import Home
from agentflow.ops.demo.mailbox import Mailbox
from tests.support.processes import agentflow


def reports(home):
    return [
        mail
        for mail in Mailbox(home.mailbox).messages().values()
        if mail["Subject"].startswith("Report: sales-q3")
    ]


def test_a_send_that_times_out_resumes_with_the_approved_report(spawn, sign_in, tmp_path):
    demo, home = spawn("demo", "--port", 0, home=tmp_path).ready(), Home(tmp_path).demo
    approver, operator = sign_in(demo, "approver", width=390), sign_in(demo, "operator")

    operator.get_by_role("link", name="Mailbox").click()
    operator.get_by_role("button", name="Stall the mail server").click()
    expect(operator.get_by_text("The mail server is stalling")).to_be_visible()

    approver.get_by_role("link", name="Send sales-q3.pdf to 2 recipients").click()
    expect(approver.get_by_alt_text("Page 1 of sales-q3.pdf")).to_have_js_property("naturalWidth", 1600)
    approved = re.search(
        r"\w{64}", approver.get_by_role("link", name="sales-q3.pdf", exact=True).get_attribute("href")
    )[0]
    assert approved not in approver.inner_text("main")
    approver.get_by_role("button", name="Approve and send report").click()

    operator.get_by_role("link", name="Tasks", exact=True).click()
    operator.get_by_role("link", name="report-q3").click()
    expect(operator.get_by_role("heading", name="Failed in EMAIL_SENDING, and can be retried")).to_be_visible(
        timeout=60_000
    )
    expect(operator.locator(".banner").first).to_contain_text("timed out")
    assert reports(home) == []

    operator.get_by_role("link", name="Mailbox").click()
    operator.get_by_role("button", name="Let mail through").click()
    expect(operator.get_by_text("The mail server is working")).to_be_visible()
    operator.goto("/tasks/report-q3/")
    operator.get_by_label("Reason").fill("The mail server is back")
    operator.get_by_role("button", name="Retry from EMAIL_SENDING").click()
    expect(operator.get_by_role("heading", name="report-q3 Completed")).to_be_visible(timeout=30_000)
    operator.get_by_role("link", name="Mailbox").click()
    expect(operator.get_by_text(f"SHA-256 {approved}")).to_have_count(1)

    [mail] = reports(home)
    [attachment] = mail.iter_attachments()
    assert hashlib.sha256(attachment.get_content()).hexdigest() == approved
    with psycopg.connect(host=str(home.sockets), port=5432, user="agentflow") as database:

        def column(name, table):
            mine = "task_id = (SELECT id FROM agentflow_task WHERE thread_id = 'report-q3')"
            return [
                row[0] for row in database.execute(f"SELECT {name} FROM {table} WHERE {mine} ORDER BY id")
            ]

        assert column("state", "agentflow_checkpoint") == [
            *["INIT", "QUERY_RUNNING", "REPORT_GENERATING", "APPROVAL_PENDING"],
            *["EMAIL_SENDING"] * 4,
            *["FAILED", "EMAIL_SENDING", "COMPLETED"],
        ]
        assert column("name", "agentflow_span").count("generate_report") == 1
        assert column("status", "agentflow_approvals_approvalrequest") == ["approved"]
        written = database.execute("SELECT sha256 FROM agentflow_examples_report WHERE quarter = 3")
        assert written.fetchall() == [(approved,)]
    assert agentflow("verify", home=tmp_path).returncode == 0
    assert "Traceback" not in demo.output
