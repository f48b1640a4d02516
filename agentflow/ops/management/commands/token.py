from typing import Any

from django.core.management.base import CommandParser

from agentflow.accounts.people import find_user
from agentflow.accounts.tokens import issue_token, revoke_tokens
from agentflow.ops import command


class Command(command.Command):
    help = "Print a new API token for a user. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--revoke", action="store_true", help="revoke all of the user's tokens instead")

    def handle(self, *args: Any, **options: Any) -> str:
        user = find_user(options["name"])
        return f"Tokens revoked: {revoke_tokens(user)}." if options["revoke"] else issue_token(user)
