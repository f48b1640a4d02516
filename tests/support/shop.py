from agentflow import NotPerformed, action
from tests.support.tables import publish


class Shop:
    """Actions a, b and c, which log what they really do. `trouble` lists what each call of a name raises."""

    ROWS = (
        "INIT | task_received | | | A\nA | done | | a | B\nB | done | | b | C\nC | done | | c | @completed\n"
    )

    def __init__(self, rows=ROWS, settings="", without=(), **options):
        self.log, self.keys, self.trouble = [], {}, {}
        for name in "abc":
            self._define(name, without, options.get(name, {}))
        publish(rows, settings)

    def _do(self, name, step):
        error = self.trouble[name].pop(0) if self.trouble.get(name) else None
        # A timeout is the one failure that has happened all the same.
        if error is None or isinstance(error, TimeoutError):
            self.log.append(name)
            self.keys[step.key] = name
        if error:
            raise error
        return {name: len(self.log)}

    def _define(self, name, without, options):
        def do(step, n: int = 0):
            return self._do(name, step)

        def check(step, *_, n):
            self.log.append(f"check {name}")
            return {} if step.key in self.keys else None

        do.__name__ = name
        made = action(emits="done", **options)(do)
        if f"{name}.check" not in without:
            made.check(check)
        if f"{name}.undo" not in without:
            made.undo(lambda step, result, n: self._do(f"undo {name}", step))

    def refuse(self, name, times=1):
        self.trouble[name] = [NotPerformed("closed")] * times
