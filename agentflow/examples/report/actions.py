import sqlite3
from contextlib import closing
from importlib.resources import files
from typing import Annotated

from django.core.exceptions import ValidationError
from django.core.mail import EmailMessage
from django.core.validators import validate_email
from pydantic import AfterValidator, Field
from typing_extensions import TypedDict

from agentflow import File, Step, action
from agentflow.actions import smtp
from agentflow.examples.models import Report

BY_REGION = """
    SELECT region, sum(orders) AS orders, sum(revenue) AS revenue
    FROM sales WHERE (month + 2) / 3 = ? GROUP BY region ORDER BY revenue DESC
"""


def _address(text: str) -> str:
    try:
        validate_email(text)
    except ValidationError:
        raise ValueError(f"{text!r} is not an email address") from None
    return text


Quarter = Annotated[int, Field(ge=1, le=4, strict=True)]
Recipients = Annotated[list[Annotated[str, AfterValidator(_address)]], Field(min_length=1)]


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
def generate_report(step: Step, regions: list[Region], quarter: Quarter = 4) -> Generated:
    """Write the report, and make it the quarter's current one."""
    from agentflow.examples.report.pdf import render  # Slow to import, and only a worker needs it.

    report = step.save_file(f"sales-q{quarter}.pdf", render(quarter, regions, reference=step.key[:8]))
    Report.objects.filter(quarter=quarter, is_current=True).update(is_current=False)
    Report.objects.create(thread_id=step.thread_id, key=step.key, quarter=quarter, sha256=report.sha256)
    return {"report": report}


# SMTP cannot be asked whether it took a message, so this has no check.
@action(emits="email_sent", effect="external", needs_approval=True, timeout=60, cost=1)
def send_report(step: Step, report: File, recipients: Recipients) -> dict[str, str]:
    """Email the report to the recipients."""
    message = EmailMessage(f"Report: {report.name}", "The approved report is attached.", to=recipients)
    message.attach(report.name, report.read(), report.content_type)
    return {"email_id": smtp.send(message, step.key)}
