from django.apps import AppConfig
from django.db.backends.signals import connection_created

from agentflow.machine.files import File
from agentflow.records.reconnecting import check_all_when_one_fails


class RecordsConfig(AppConfig):
    name = "agentflow.records"
    label = "agentflow"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from agentflow.records.files import read_file

        File.reader = read_file
        connection_created.connect(check_all_when_one_fails)
