from importlib import import_module

from django.apps import AppConfig
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured


class EngineConfig(AppConfig):
    name = "agentflow.engine"
    label = "agentflow_engine"

    def ready(self) -> None:
        import_module("agentflow.engine.worker.lifecycle")
        for module in getattr(settings, "AGENTFLOW_ACTIONS", ()):
            try:
                import_module(module)
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
                raise ImproperlyConfigured(
                    f"{module}, in AGENTFLOW_ACTIONS, failed to import. {problem}"
                ) from error
