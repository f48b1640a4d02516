"""An admin site that knows only workflows, so it can change no task, effect or audit row."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.contrib import admin
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, include, path
from django.views.decorators.csrf import csrf_protect
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.accounts.access import Right, may, require
from agentflow.console.tables import editor, importing, simulator, versions
from agentflow.machine.errors import NotFound
from agentflow.pages.views import View, english_page
from agentflow.records.models import Task, Workflow

if TYPE_CHECKING:
    ModelAdmin = admin.ModelAdmin[Workflow]
else:
    ModelAdmin = admin.ModelAdmin

_READ, _FORM, _POST = ["GET", "HEAD"], ["GET", "HEAD", "POST"], ["POST"]


class TablesSite(admin.AdminSite):
    """Roles let people in, and not `is_staff`. Signing in is the console's."""

    def has_permission(self, request: HttpRequest) -> bool:
        return may(request.user, Right.READ_TABLES)

    def admin_view(self, view: View, cacheable: bool = False, right: Right = Right.READ_TABLES) -> View:  # type: ignore[override]
        def allowed(request: HttpRequest, **route: Any) -> Any:
            require(request.user, right)
            return view(request, **route)

        return csrf_protect(english_page(allowed))

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return {}

    def get_urls(self) -> list[Any]:
        home = self.admin_view(
            require_safe(lambda request: redirect(f"{self.name}:agentflow_workflow_changelist"))
        )
        return [
            path("", home, name="index"),
            path("agentflow/workflow/", include(self.get_model_admin(Workflow).urls)),
        ]


site = TablesSite(name="agentflow_admin")


@admin.register(Workflow, site=site)
class WorkflowAdmin(ModelAdmin):
    change_list_template = "agentflow/tables/workflows.html"
    search_fields = ["name"]
    ordering = ["name"]
    actions = None

    def has_view_permission(self, request: HttpRequest, obj: Workflow | None = None) -> bool:
        return site.has_permission(request)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Workflow]:
        running = (
            Task.objects.filter(workflow=OuterRef("pk"), ended_at=None)
            .values("workflow")
            .annotate(n=Count("id"))
        )
        workflows = super().get_queryset(request).select_related("current", "draft")
        return workflows.defer("current__definition", "draft__document").annotate(
            running=Subquery(running.values("n"))
        )

    def get_urls(self) -> list[URLPattern]:
        def route(
            ending: str, view: Callable[..., HttpResponse], name: str, right: Right, methods: list[str]
        ) -> URLPattern:
            def found(request: HttpRequest, pk: int) -> HttpResponse:
                if (workflow := Workflow.objects.filter(pk=pk).first()) is None:
                    raise NotFound("There is no such workflow.")
                return view(request, workflow)

            return path(
                f"<int:pk>/{ending}",
                site.admin_view(require_http_methods(methods)(found), right=right),
                name=name,
            )

        add = site.admin_view(require_http_methods(_FORM)(importing.bring_in), right=Right.PUBLISH)
        return [
            path(
                "", site.admin_view(require_safe(self.changelist_view)), name="agentflow_workflow_changelist"
            ),
            path("add/", add, name="add"),
            route("", versions.overview, "workflow", Right.READ_TABLES, _READ),
            route("export/", versions.export, "export", Right.READ_TABLES, _READ),
            route("simulate/", simulator.simulate, "simulate", Right.READ_TABLES, _FORM),
            route("change/", editor.edit, "edit", Right.PUBLISH, _FORM),
            route("import/", importing.bring_in, "import", Right.PUBLISH, _FORM),
            route("publish/", versions.publish, "publish", Right.PUBLISH, _FORM),
            route("discard/", versions.discard, "discard", Right.PUBLISH, _POST),
        ]
