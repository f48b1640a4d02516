from typing import Any

from agentflow.ops import command, doctor


class Command(command.Command):
    help = "Check the set-up, and say how to mend what is wrong."

    def handle(self, *args: Any, **options: Any) -> None:
        found = {name: list(check()) for name, check in doctor.CHECKS.items()}
        for name, problems in found.items():
            for problem in problems or ["fine"]:
                self.stdout.write(f"{name}: {problem}")
        if wrong := [name for name, problems in found.items() if problems]:
            raise command.CannotRun(f"Something is wrong with: {', '.join(wrong)}.")
