"""Standing in for an action's code, while its kind, cost, approval and signature stay real."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any

from agentflow.machine.actions.registration import AnyAction
from agentflow.machine.actions.step import Step


@dataclass
class Stub:
    """Gives each answer in turn, then the last for ever. An exception is raised; a function is called."""

    answers: list[Any]
    # The arguments of each call, and of each call to the undo.
    calls: list[dict[str, Any]] = field(default_factory=list)
    undos: list[dict[str, Any]] = field(default_factory=list)
    _happened: dict[str, Any] = field(default_factory=dict)

    def stand_in_for(self, real: AnyAction) -> AnyAction:
        """Its check and undo are replaced too, so that nothing reaches the real provider."""
        fake = copy(real)
        fake.function = self._call
        fake.checker = self._check if real.checker else None
        fake.undoer = self._undo if real.undoer else None
        fake.undo_checker = self._check if real.undo_checker else None
        return fake

    def _call(self, step: Step, /, **arguments: Any) -> Any:
        self.calls.append(arguments)
        answer: Any = self.answers[min(len(self.calls), len(self.answers)) - 1] if self.answers else None
        is_class = isinstance(answer, type)
        result = answer() if is_class else answer(step, **arguments) if callable(answer) else answer
        if isinstance(result, BaseException):
            raise result
        self._happened[step.key] = {} if result is None else result
        return result

    def _undo(self, step: Step, result: Any, /, **arguments: Any) -> None:
        self.undos.append(arguments)
        self._happened[step.key] = {}

    def _check(self, step: Step, /, *_: Any, **__: Any) -> Any:
        return self._happened.get(step.key)
