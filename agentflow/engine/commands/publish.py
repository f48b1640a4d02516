"""Freezing a table as a workflow's next version."""

from dataclasses import dataclass

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import transaction

from agentflow.machine.actions import registry
from agentflow.machine.checks import check, dropped_policies
from agentflow.machine.findings import BadTable, Finding, locate
from agentflow.machine.formats import Source
from agentflow.machine.program import Program
from agentflow.machine.values import digest
from agentflow.records import audit
from agentflow.records.models import Workflow, WorkflowVersion
from agentflow.records.models.workflow import program_of


@dataclass(frozen=True)
class Published:
    version: WorkflowVersion
    # False when the table was already the current version.
    is_new: bool
    warnings: list[Finding]


@transaction.atomic
def publish(source: Source, *, by: AbstractBaseUser | None = None, comment: str = "") -> Published:
    """New tasks take the version from now on; running ones keep theirs. Raises `BadTable`."""
    table = source.table
    workflow, _ = Workflow.objects.select_for_update(no_key=True).get_or_create(name=table.name)
    current = workflow.current
    before = program_of(current.pk).table if current else None
    if before and not source.has_settings:
        # A file of rows must not wipe out the gates' policies.
        table = before.model_copy(update={"rows": table.rows})
    findings = locate([*check(table, registry), *dropped_policies(before, table)], source.lines)
    if errors := [finding for finding in findings if finding.is_error]:
        raise BadTable(*errors)
    definition = Program.freeze(table, registry).to_json()
    if current and current.definition == definition:
        return Published(current, False, findings)
    number = current.number + 1 if current else 1
    version = workflow.versions.create(
        number=number, definition=definition, published_by=audit.actor_name(by)
    )
    workflow.current, workflow.revision = version, workflow.revision + 1
    workflow.save()
    audit.record_system(by, "publish", table.name, version=number, digest=digest(definition), comment=comment)
    return Published(version, True, findings)
