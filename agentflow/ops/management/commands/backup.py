from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from agentflow.ops import backups, command


class Command(command.Command):
    help = "Write the whole database to a file, while everything runs."
    needs_fitting_key = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> str:
        if key_file := backups.back_up(options["file"]):
            return f"Wrote {options['file']}, and its secret key to {key_file}. Keep the key private."
        return f"Wrote {options['file']}. The secret key is not in it, so keep a copy of that too."
