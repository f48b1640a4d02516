from typing import Any

from django.core.management.base import CommandParser

from agentflow.accounts.passwords import require_ours, set_password_link
from agentflow.accounts.people import find_user
from agentflow.ops import command
from agentflow.records import audit


class Command(command.Command):
    help = "Print a link that sets a user's password."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, **options: Any) -> str:
        require_ours()
        user = find_user(options["name"])
        audit.record_system(None, "password_link", user.get_username()[:100])
        return set_password_link(user)
