from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from agentflow.machine.errors import Invalid
from agentflow.ops import command
from agentflow.records import evidence
from agentflow.records.verify import verify


class Command(command.Command):
    help = "Check every checkpoint chain, audit chain and file, and name the first bad row of each."
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "file", nargs="?", type=Path, help="check this evidence file instead, with no database"
        )

    def handle(self, *args: Any, **options: Any) -> str:
        if options["file"]:
            return evidence.check(options["file"].read_bytes())
        command.require_database(fitting_key=False)
        report = verify()
        if report.problems:
            raise Invalid("\n".join(report.problems))
        return (
            f"All chains are intact: {report.tasks:,} tasks, {report.checkpoints:,} checkpoints, "
            f"{report.audit_entries:,} audit entries, {report.files:,} files."
        )
