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
        if not (paused := backups.restore(options["file"])):
            return "Restored."
        return (
            f"Restored. These actions may have run since the backup, and are paused: {', '.join(paused)}. "
            "Check their tasks against each provider, and resume them on the Actions page."
        )
