from argparse import SUPPRESS
from typing import Any

from django.core.management import call_command
from django.core.management.base import CommandParser

from agentflow.home import Home
from agentflow.ops.demo.samples import add_samples
from agentflow.ops.demo.supervisor import DemoSupervisor
from agentflow.ops.management.commands import up
from agentflow.ops.worker_options import as_flags


class Command(up.Command):
    help = "Run agentflow in a home of its own, with sample users and tasks and a local mailbox."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        # The demo runs itself with this, as a child whose settings are those of the demo's home.
        parser.add_argument("--samples", action="store_true", help=SUPPRESS)

    def handle(self, *args: Any, **options: Any) -> None:
        home = Home.named()
        if options["samples"] and home.is_demo:
            call_command("migrate", verbosity=0)
            add_samples(home)
        else:
            DemoSupervisor(home.demo, options["port"], as_flags(options)).run()
