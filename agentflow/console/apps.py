from django.apps import AppConfig


class ConsoleConfig(AppConfig):
    name = "agentflow.console"
    label = "agentflow_console"
