from typing import Any

from django.core.management.base import CommandParser

from agentflow.accounts.people import find_user
from agentflow.accounts.tokens import confirm_tokens, issue_token, revoke_tokens
from agentflow.ops import command


class Command(command.Command):
    help = "Print a new API token for a user. It cannot be shown again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        instead = parser.add_mutually_exclusive_group()
        instead.add_argument("--revoke", action="store_true", help="revoke all of the user's tokens instead")
        instead.add_argument(
            "--confirm", action="store_true", help="let those that a restore suspended work again"
        )

    def handle(self, *args: Any, **options: Any) -> str:
        user = find_user(options["name"])
        if options["confirm"]:
            return f"Tokens confirmed: {confirm_tokens(user)}."
        return f"Tokens revoked: {revoke_tokens(user)}." if options["revoke"] else issue_token(user)
