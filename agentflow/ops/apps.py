from django.apps import AppConfig, apps
from django.db.models.signals import post_migrate


class OpsConfig(AppConfig):
    name = "agentflow.ops"
    label = "agentflow_ops"

    def ready(self) -> None:
        from agentflow.ops.broker import install_broker

        post_migrate.connect(install_broker, sender=apps.get_app_config("agentflow"))
