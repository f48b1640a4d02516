from typing import Any

from django.core.management.base import CommandParser
from django.db import transaction

from agentflow.accounts.locales import LANGUAGES
from agentflow.accounts.models import Preferences
from agentflow.accounts.namespaces import change_namespaces
from agentflow.accounts.passwords import set_password_link
from agentflow.accounts.people import add_user, change_user, user_named
from agentflow.accounts.policies import change_policies
from agentflow.accounts.roles import Role, owns_users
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
            "--namespace", action="append", default=[], help="of the store, for an agent; may be repeated"
        )
        parser.add_argument(
            "--policy", action="append", default=[], help="for an agent that runs elsewhere; may be repeated"
        )
        parser.add_argument(
            "--language", choices=LANGUAGES, default="", help="default: that of their browser"
        )

    @transaction.atomic
    def handle(self, *args: Any, **options: Any) -> str:
        name, roles, groups = options["name"], map(Role, options["role"]), options["group"]
        if not owns_users() and (user := user_named(name)):
            change_user(user, options["email"], roles, groups, active=user.is_active, by=None)
            said = f"{name} has those roles now, and signs in with the password of their account here."
        else:
            said = set_password_link(user := add_user(name, options["email"], roles, groups))
        Preferences.objects.update_or_create(user=user, defaults={"language": options["language"]})
        change_namespaces(user, options["namespace"])
        change_policies(user, options["policy"])
        return said
