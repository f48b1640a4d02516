from django.apps import AppConfig


class PagesConfig(AppConfig):
    name = "agentflow.pages"
    label = "agentflow_pages"
