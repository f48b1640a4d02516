from typing import Any

from django.core.management.base import CommandParser

from agentflow.accounts.people import find_user, issue_token
from agentflow.ops import command


class Command(command.Command):
    help = "Print a new API token for a user. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, **options: Any) -> str:
        return issue_token(find_user(options["name"]))
