from typing import Any

from django.db import ProgrammingError

from agentflow.ops import command, doctor


class Command(command.Command):
    help = "Check the set-up, and say how to fix what is wrong."
    needs_fitting_key = False

    def handle(self, *args: Any, **options: Any) -> None:
        wrong = []
        for name, check in doctor.CHECKS.items():
            try:
                problems = list(check())
            except ProgrammingError:
                problems = ["This cannot be checked until the database is migrated."]
            for problem in problems or ["fine"]:
                self.stdout.write(f"{name}: {problem}")
            wrong += [name] * bool(problems)
        if wrong:
            raise command.CannotRun(f"Something is wrong with: {', '.join(wrong)}.")
