from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from agentflow.ops import backups, command, keys


class Command(command.Command):
    help = (
        "Restore a backup into an empty database, migrate it, and pause every action with an outside effect."
    )
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> str:
        restored = backups.restore(options["file"])
        said = ["Restored. All sessions and links have been ended."]
        if not restored.key_fits:
            said.append(keys.WRONG_KEY)
        if restored.tokens:
            said.append(
                f"API tokens that may have been revoked since, and are suspended: {restored.tokens:,}. "
                "Confirm each on the People page, or with `agentflow token NAME --confirm`."
            )
        if restored.paused:
            said.append(
                f"These may have run since the backup, and are paused: {', '.join(restored.paused)}. "
                "Check their tasks against each provider, and resume them on the Actions page."
            )
        return "\n".join(said)
