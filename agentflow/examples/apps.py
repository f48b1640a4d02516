from django.apps import AppConfig


class ExamplesConfig(AppConfig):
    name = "agentflow.examples"
    label = "agentflow_examples"
    default_auto_field = "django.db.models.BigAutoField"
