from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"
    label = "agentflow_approvals"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from agentflow.engine import gates
        from approvals.requests import RequestGates

        gates.register(RequestGates())
