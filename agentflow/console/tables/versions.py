"""A workflow's own page, and publishing, exporting or discarding one of its tables."""

from dataclasses import dataclass

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header

from agentflow.console import diagram
from agentflow.console.tables import drafts
from agentflow.console.tables.review import Review, differences, review
from agentflow.engine import require_reason
from agentflow.machine.actions.registration import registry
from agentflow.machine.errors import Invalid, NotFound, Refused
from agentflow.machine.tables import derived
from agentflow.machine.tables.findings import BadTable
from agentflow.machine.tables.formats.export import FORMATS, write_yaml
from agentflow.machine.tables.program import Program
from agentflow.pages.views import status_of
from agentflow.records.models import Workflow, WorkflowVersion
from agentflow.records.models.workflow import program_of

PAGE_SIZE = 15


@dataclass(frozen=True)
class Chosen:
    """The table that `?version=` names: a number, or "draft". Without it, the current version."""

    version: WorkflowVersion | None
    program: Program | None
    review: Review

    @property
    def query(self) -> str:
        return f"?version={self.version.number if self.version else 'draft'}"


def choose(request: HttpRequest, workflow: Workflow, default: str = "") -> Chosen:
    asked, current = request.GET.get("version", default), drafts.current_program(workflow)
    if asked == "draft" or not (asked or current):
        found = review(drafts.working_document(workflow), current)
        return Chosen(None, found.sketch if found.table else None, found)
    versions = workflow.versions.defer("definition")
    version = versions.filter(
        Q(number=asked if asked.isdecimal() else 0) if asked else Q(pk=workflow.current_id)
    ).first()
    if version is None:
        raise NotFound(f"{workflow.name} has no version {asked[:20]}.")
    program = program_of(version.pk)
    return Chosen(version, program, review(program.table.as_written(), current))


def overview(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    chosen = choose(request, workflow)
    counted = workflow.versions.defer("definition").annotate(
        running=Count("tasks", filter=Q(tasks__ended_at=None))
    )
    context = {
        "workflow": workflow,
        "chosen": chosen,
        "draft": drafts.draft_of(workflow),
        "page": Paginator(counted.order_by("-number"), PAGE_SIZE).get_page(request.GET.get("page")),
    }
    if program := chosen.program:
        context |= {
            "diagram": diagram.draw(program),
            "yaml": write_yaml(program.table),
            "classes": derived.state_classes(program),
            "events": derived.event_table(program),
            "effects": derived.effect_checklist(program, registry),
            "drift": derived.drift(program, registry),
            "whole_formats": {key: form for key, form in FORMATS.items() if form.has_settings},
            "other_formats": {key: form for key, form in FORMATS.items() if not form.has_settings},
        }
    return render(request, "agentflow/tables/workflow.html", context)


def publish(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    chosen, refusal, comment = (
        choose(request, workflow, default="draft"),
        None,
        request.POST.get("reason", ""),
    )
    if request.method == "POST":
        try:
            require_reason(comment)
            published = drafts.publish(
                workflow,
                chosen.review.sound_table(),
                is_draft=chosen.version is None,
                revision=request.POST.get("revision", ""),
                by=request.user,
                comment=comment,
                allow_weaker="allow_weaker" in request.POST,
            )
        except Refused as refused:
            refusal = refused
        else:
            words = (
                "is published. New tasks start on it." if published.is_new else "is already the same as this."
            )
            messages.success(request, f"Version {published.version.number} {words}")
            return redirect("agentflow_admin:workflow", workflow.pk)
    table, draft = chosen.review.table, drafts.draft_of(workflow)
    context = {
        "workflow": workflow,
        "chosen": chosen,
        "refusal": refusal,
        "findings": [each for each in chosen.review.findings if each not in chosen.review.weakenings],
        "lines": table and differences(drafts.current_table(workflow), table),
        "running": workflow.tasks.filter(ended_at=None).count(),
        "is_outdated": not chosen.version
        and draft
        and workflow.current
        and draft.based_on != workflow.current.number,
    }
    return render(
        request, "agentflow/tables/publish.html", context, status=status_of(refusal) if refusal else 200
    )


def export(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    chosen, form = choose(request, workflow), FORMATS.get(request.GET.get("format", "yaml"))
    if form is None:
        raise Invalid(f"format must be one of {', '.join(FORMATS)}.")
    if chosen.program is None:
        raise BadTable(*chosen.review.errors)
    saved_as = content_disposition_header(True, workflow.name + form.suffix)
    return HttpResponse(
        form.write(chosen.program), "application/octet-stream", headers={"Content-Disposition": saved_as}
    )


def discard(request: HttpRequest, workflow: Workflow) -> HttpResponse:
    drafts.discard(workflow, revision=request.POST.get("revision", ""))
    messages.success(request, f"The draft of {workflow.name} is discarded.")
    return redirect("agentflow_admin:agentflow_workflow_changelist")
