from datetime import timedelta
from typing import Any

from django.core.management.base import CommandParser

from agentflow.engine.commands.pruning import count_prunable
from agentflow.machine.errors import Invalid
from agentflow.ops import command, retention
from agentflow.records.clock import database_now

MAX_DAYS = 36_500


class Command(command.Command):
    help = "Delete the context, checkpoints, trace and files of old tasks that have ended. The audit stays."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--days", type=float, default=90, help="since a task last changed (default: 90)")
        parser.add_argument("--dry-run", action="store_true", help="count the tasks, and delete nothing")

    def handle(self, *args: Any, **options: Any) -> str:
        if not 0 <= options["days"] <= MAX_DAYS:
            raise Invalid(f"--days must be from 0 to {MAX_DAYS:,}.")
        before = database_now() - timedelta(days=options["days"])
        if options["dry_run"]:
            return f"Tasks that would be pruned: {count_prunable(before):,}."
        return f"Pruned {', '.join(f'{kind}: {count:,}' for kind, count in retention.prune(before))}."
