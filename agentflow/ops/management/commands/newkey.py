from typing import Any

from agentflow.ops import command, keys


class Command(command.Command):
    help = "Go on with the present secret key, when the one that the database was used with is lost."
    needs_fitting_key = False

    def handle(self, *args: Any, **options: Any) -> str:
        if keys.fits():
            return "The key fits this database already, so nothing was changed."
        keys.replace_lost_key()
        return "The database now goes with this key. A task that needs an older secret will stop."
