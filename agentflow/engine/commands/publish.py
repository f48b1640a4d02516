"""Freezing a table as a workflow's next version."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import transaction

from agentflow.engine.commands import child_only
from agentflow.engine.state import gates
from agentflow.machine.actions.registration import registry
from agentflow.machine.checks import check
from agentflow.machine.checks.weakening import weakenings
from agentflow.machine.data.values import digest
from agentflow.machine.errors import did_you_mean
from agentflow.machine.tables.findings import BadTable, Finding, locate
from agentflow.machine.tables.formats import Source
from agentflow.machine.tables.program import Program
from agentflow.machine.tables.sources import groups_in
from agentflow.machine.tables.table import Table
from agentflow.records import audit
from agentflow.records.models import Workflow, WorkflowVersion
from agentflow.records.models.workflow import program_of


@dataclass(frozen=True)
class Published:
    version: WorkflowVersion
    # False when the table was already the current version.
    is_new: bool
    warnings: list[Finding]


def findings_for(table: Table, current: Program | None) -> tuple[list[Finding], list[Finding]]:
    """Those of the checks, and where it is weaker than the current version."""
    findings = check(table, registry)
    if any(finding.is_error for finding in findings):
        return findings, []
    program = Program.freeze(table, registry)
    return [*findings, *findings_here(program)], weakenings(current, program) if current else []


def findings_here(program: Program) -> Iterator[Finding]:
    """Those that depend on this installation's other workflows and its people."""
    yield from child_only.findings(program)
    published = set(Workflow.objects.exclude(current=None).values_list("name", flat=True))
    groups = gates.registered().groups() if any(groups_in(program.table)) else set()
    for place, group in groups_in(program.table):
        if group not in groups:
            hint = did_you_mean(group, groups) or " Add somebody to it on the People page."
            yield Finding(place, f"No approver is in the group {group!r}.{hint}", is_error=False)
    for state, settings in program.table.states.items():
        if settings.children and (name := settings.children.workflow) not in {*published, program.table.name}:
            hint = did_you_mean(name, published) or " Publish it before a task gets here."
            place = ("states", state, "children", "workflow")
            yield Finding(place, f"There is no workflow {name!r}.{hint}", is_error=False)


@transaction.atomic
def publish(
    source: Source, *, by: AbstractBaseUser | None = None, comment: str = "", allow_weaker: bool = False
) -> Published:
    """New tasks take the version from now on; running ones keep theirs. Raises `BadTable`."""
    table = source.table
    workflow, _ = Workflow.objects.select_for_update(no_key=True).get_or_create(name=table.name)
    current = workflow.current
    before = program_of(current.pk) if current else None
    if before and not source.has_settings:
        # A file of rows must not wipe out the gates' policies.
        table = before.table.model_copy(update={"rows": table.rows})
    findings, weaker = (locate(found, source.lines) for found in findings_for(table, before))
    if errors := [finding for finding in findings if finding.is_error]:
        raise BadTable(*errors)
    if weaker and not allow_weaker:
        remedy = (
            "This table protects less than the current version. "
            "If that is meant, confirm it in the editor, or publish with --allow-weaker."
        )
        raise BadTable(*(replace(finding, is_error=True) for finding in weaker), Finding((), remedy))
    program = Program.freeze(table, registry)
    definition = program.to_json()
    if current and before and before.to_json() == definition:
        return Published(current, False, findings)
    number = current.number + 1 if current else 1
    version = workflow.versions.create(
        number=number, definition=definition, published_by=audit.actor_name(by)
    )
    workflow.current, workflow.revision = version, workflow.revision + 1
    workflow.child_workflows = child_only.child_workflows(program)
    workflow.save()
    audit.record_system(
        by,
        "publish",
        table.name,
        version=number,
        digest=digest(definition),
        comment=comment,
        weakens=[finding.said for finding in weaker] or None,
    )
    return Published(version, True, [*findings, *weaker])
