from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from agentflow.ops import backups, command


class Command(command.Command):
    help = (
        "Restore a backup into an empty database, migrate it, and pause every action with an outside effect."
    )
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> str:
        said = ["Restored. Before you start it, set the old secret key, or copy `secret_key` into the home."]
        if paused := backups.restore(options["file"]):
            said.append(
                f"These may have run since the backup, and are paused: {', '.join(paused)}. "
                "Check their tasks against each provider, and resume them on the Actions page."
            )
        return "\n".join(said)
