from typing import Any

from django.core.management.base import CommandParser

from agentflow.accounts.locales import LANGUAGES
from agentflow.accounts.models import Preferences
from agentflow.accounts.passwords import set_password_link
from agentflow.accounts.people import add_user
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
        parser.add_argument(
            "--language", choices=LANGUAGES, default="", help="default: that of their browser"
        )

    def handle(self, *args: Any, **options: Any) -> str:
        user = add_user(options["name"], options["email"], map(Role, options["role"]), options["group"])
        Preferences.objects.create(user=user, language=options["language"])
        return set_password_link(user)
