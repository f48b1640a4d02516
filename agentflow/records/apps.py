from django.apps import AppConfig

from agentflow.machine.data.files import File


class RecordsConfig(AppConfig):
    name = "agentflow.records"
    label = "agentflow"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from agentflow.records.files import read_file

        File.reader = read_file
