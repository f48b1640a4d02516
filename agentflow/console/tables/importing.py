"""Making a draft from a file or from pasted text, for a new workflow or an existing one."""

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from agentflow.console.tables import drafts
from agentflow.machine import formats
from agentflow.machine.errors import Conflict, Invalid, Refused
from agentflow.pages.views import status_of
from agentflow.records.models import Workflow


def bring_in(request: HttpRequest, workflow: Workflow | None = None) -> HttpResponse:
    refusal = None
    if request.method == "POST":
        try:
            return redirect("agentflow_admin:edit", _make_draft(request, workflow).pk)
        except Refused as refused:
            refusal = refused
    context = {
        "workflow": workflow,
        "draft": workflow and drafts.draft_of(workflow),
        "refusal": refusal,
        "suffixes": formats.SUFFIXES,
    }
    return render(
        request, "agentflow/tables/import.html", context, status=status_of(refusal) if refusal else 200
    )


@transaction.atomic
def _make_draft(request: HttpRequest, workflow: Workflow | None) -> Workflow:
    name = workflow.name if workflow else request.POST.get("name", "").strip()
    source, revision = _source(request, name), request.POST.get("revision", "")
    if workflow is None:
        workflow, revision = _create(source.table.name if source else name), "0"
    elif source is None:
        raise Invalid("Choose a file, or paste a table.")
    document = drafts.working_document(workflow)
    if source:
        written = source.table.as_written()
        document = written if source.has_settings else document | {"transitions": written["transitions"]}
    drafts.save(workflow, document, revision=revision, by=request.user)
    if source:
        kept = (
            ""
            if source.has_settings
            else " That format holds rows alone, so all settings and policies are as they were."
        )
        messages.success(request, f"{len(source.table.rows):,} rows are now the draft.{kept}")
    return workflow


def _source(request: HttpRequest, name: str) -> formats.Source | None:
    upload, text = request.FILES.get("file"), request.POST.get("text", "")
    if upload and text.strip():
        raise Invalid("Give either a file or pasted text, not both.")
    if upload:
        return formats.load(upload.read(formats.MAX_FILE_BYTES + 1), upload.name or "", name)
    # Pasted text has no file to be named after, and a blank name is refused later.
    return formats.load(text.encode(), f" {formats.suffix_for(text)}", name) if text.strip() else None


def _create(name: str) -> Workflow:
    if not formats.validate({"name": name, "transitions": drafts.FIRST_ROWS}, {}).name:
        raise Invalid("Give the workflow a name.")
    workflow, is_new = Workflow.objects.get_or_create(name=name)
    if not is_new:
        raise Conflict(
            f"There is a workflow {name} already. Import into it from its own page, or choose another name."
        )
    return workflow
