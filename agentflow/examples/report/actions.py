import sqlite3
from contextlib import closing
from importlib.resources import files
from typing import Annotated, Any

from django.core.mail import EmailMessage
from pydantic import Field
from typing_extensions import TypedDict

from agentflow import File, Step, action
from agentflow.actions import smtp
from agentflow.examples.models import Report
from agentflow.machine.data.files import files_in
from agentflow.records.models import Grant

BY_REGION = """
    SELECT region, sum(orders) AS orders, sum(revenue) AS revenue
    FROM sales WHERE (month + 2) / 3 = ? GROUP BY region ORDER BY revenue DESC
"""


Quarter = Annotated[int, Field(ge=1, le=4, strict=True)]
Recipients = Annotated[list[smtp.Address], Field(min_length=1)]


class Region(TypedDict):
    region: str
    orders: int
    revenue: int


# Declaring the keys that an action returns lets `start` check the input that later actions will read.
class Queried(TypedDict):
    regions: list[Region]


class Generated(TypedDict):
    report: File


@action(emits="query_completed", effect="none", timeout=30)
def query_data(step: Step, quarter: Quarter = 4) -> Queried:
    """Total one quarter's sales by region."""
    with closing(sqlite3.connect(":memory:")) as warehouse, step.span("sql") as span:
        warehouse.executescript(files(__package__).joinpath("sales.sql").read_text())
        rows = warehouse.execute(BY_REGION, [quarter]).fetchall()
        span["rows"] = len(rows)
    return {
        "regions": [Region(region=name, orders=orders, revenue=revenue) for name, orders, revenue in rows]
    }


@action(emits="report_generated", effect="database", timeout=60)
def generate_report(step: Step, regions: list[Region], quarter: Quarter = 4, note: str = "") -> Generated:
    """Write the report, and make it the quarter's current one."""
    from agentflow.examples.report.pdf import render  # Slow to import, and only a worker needs it.

    # The note is a reviewer's word to the writer. A model would take it as guidance. Recipients never see it.
    with step.span("write") as span:
        span["note"] = note
        report = step.save_file(f"sales-q{quarter}.pdf", render(quarter, regions, reference=step.key[:8]))
    Report.objects.filter(quarter=quarter, is_current=True).update(is_current=False)
    Report.objects.create(thread_id=step.thread_id, key=step.key, quarter=quarter, sha256=report.sha256)
    return {"report": report}


@generate_report.undo
def withdraw_report(
    step: Step, result: dict[str, Any], regions: list[Region], quarter: Quarter, note: str
) -> None:
    """Withdraw the draft, and make the last approved report the current one again."""
    reports = Report.objects.filter(quarter=quarter)
    reports.filter(sha256=result["report"]["sha256"]).update(is_current=False, is_withdrawn=True)
    if not reports.filter(is_current=True).exists():
        approved = (
            r for r in reports.filter(is_withdrawn=False).order_by("-pk").iterator() if _was_approved(r)
        )
        if last := next(approved, None):
            reports.filter(pk=last.pk).update(is_current=True)


def _was_approved(report: Report) -> bool:
    grants = Grant.objects.filter(task__thread_id=report.thread_id)
    return any(file.sha256 == report.sha256 for grant in grants for file in files_in(grant.approved()))


# SMTP cannot be asked whether it took a message, so this has no check.
@action(emits="email_sent", effect="external", needs_approval=True, timeout=720, cost=1)
def send_report(step: Step, report: File, recipients: Recipients) -> dict[str, str]:
    """Email the report to the recipients."""
    message = EmailMessage(f"Report: {report.name}", "The approved report is attached.", to=recipients)
    message.attach(report.name, report.read(), report.content_type)
    return {"email_id": smtp.send(message, step.key)}
