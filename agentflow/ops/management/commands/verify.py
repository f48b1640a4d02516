from typing import Any

from agentflow.machine.errors import Invalid
from agentflow.ops import command
from agentflow.records.verify import verify


class Command(command.Command):
    help = "Check every checkpoint chain, audit chain and file, and name the first bad row of each."

    def handle(self, *args: Any, **options: Any) -> str:
        report = verify()
        if report.problems:
            raise Invalid("\n".join(report.problems))
        return (
            f"All chains are intact: {report.tasks:,} tasks, {report.checkpoints:,} checkpoints, "
            f"{report.audit_entries:,} audit entries, {report.files:,} files."
        )
