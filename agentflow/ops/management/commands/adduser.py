from typing import Any

from django.core.management.base import CommandParser

from agentflow.accounts.people import add_user, set_password_link
from agentflow.accounts.roles import Role
from agentflow.ops import command


class Command(command.Command):
    help = "Add a person or a program, and print a link that sets its password."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--email", required=True)
        roles = [role.value for role in Role]
        parser.add_argument("--role", action="append", required=True, choices=roles, help="may be repeated")
        parser.add_argument(
            "--group", action="append", default=[], help="for gates' policies; may be repeated"
        )

    def handle(self, *args: Any, **options: Any) -> str:
        user = add_user(options["name"], options["email"], map(Role, options["role"]), options["group"])
        return set_password_link(user)
