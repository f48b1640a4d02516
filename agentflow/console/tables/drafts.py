"""A workflow's one draft. Every change names the revision that its author saw."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from agentflow import engine
from agentflow.accounts.roles import User
from agentflow.engine import Published
from agentflow.machine.data.values import Data, dumps
from agentflow.machine.errors import Conflict, TooLarge
from agentflow.machine.tables.formats import MAX_FILE_BYTES, Source
from agentflow.machine.tables.program import Program
from agentflow.machine.tables.table import MAX_ROWS, Table
from agentflow.records.models import Draft, Workflow
from agentflow.records.models.workflow import program_of

FIRST_ROWS = [
    {"state": "INIT", "event": "task_received", "next": "REVIEW"},
    {"state": "REVIEW", "event": "approve", "next": "@completed"},
    {"state": "REVIEW", "event": "reject", "next": "@cancelled"},
]


def draft_of(workflow: Workflow) -> Draft | None:
    return Draft.objects.filter(workflow=workflow).first()


def current_program(workflow: Workflow) -> Program | None:
    return program_of(workflow.current_id) if workflow.current_id else None


def current_table(workflow: Workflow) -> Table | None:
    program = current_program(workflow)
    return program.table if program else None


def working_document(workflow: Workflow) -> Data:
    """The draft, or else the current version, or else something to start from."""
    if draft := draft_of(workflow):
        return dict(draft.document)
    table = current_table(workflow)
    return table.as_written() if table else {"name": workflow.name, "transitions": FIRST_ROWS}


def save(workflow: Workflow, document: Data, *, revision: str, by: User) -> None:
    # Twice a file's limit, since this JSON is longer than the same table in any other format.
    if len(document["transitions"]) > MAX_ROWS or len(dumps(document)) > 2 * MAX_FILE_BYTES:
        raise TooLarge(f"A table may have {MAX_ROWS:,} rows and 1 MB at most.")
    with _changing(workflow, revision) as locked:
        said = {"document": document, "saved_by": by.get_username()}
        based_on = {"based_on": locked.current.number if locked.current else 0}
        Draft.objects.update_or_create(workflow=locked, defaults=said, create_defaults=said | based_on)


def discard(workflow: Workflow, *, revision: str) -> None:
    with _changing(workflow, revision) as locked:
        Draft.objects.filter(workflow=locked).delete()
        if locked.current_id is None:
            Workflow.objects.filter(pk=locked.pk).delete()


def publish(
    workflow: Workflow,
    table: Table,
    *,
    is_draft: bool,
    revision: str,
    by: User,
    comment: str,
    allow_weaker: bool,
) -> Published:
    with _changing(workflow, revision) as locked:
        if is_draft:
            Draft.objects.filter(workflow=locked).delete()
        return engine.publish(Source(table), by=by, comment=comment, allow_weaker=allow_weaker)


@contextmanager
def _changing(workflow: Workflow, revision: str) -> Iterator[Workflow]:
    with transaction.atomic():
        locked = Workflow.objects.select_for_update(no_key=True).filter(pk=workflow.pk).first()
        if locked is None:
            raise Conflict("This workflow has been discarded since you opened the page.")
        if revision != str(locked.revision):
            raise Conflict(
                f"{_last_change(locked)} since you opened this page, so nothing of yours was saved."
            )
        locked.revision += 1
        locked.save(update_fields=["revision"])
        yield locked


def _last_change(workflow: Workflow) -> str:
    draft, version = draft_of(workflow), workflow.current
    if draft and not (version and version.published_at > draft.saved_at):
        return f"{draft.saved_by} has saved the draft"
    return "A version has been published, or the draft discarded,"
