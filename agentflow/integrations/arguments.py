"""A function's arguments as JSON for the approver, and back as the function takes them."""

import inspect
import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError, to_jsonable_python

from agentflow.integrations.errors import AgentflowError, NotPerformed
from agentflow.integrations.records import Data, Terms


class Arguments:
    """A copy, so that nothing can change them while the approver reads."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        try:
            self._given = deepcopy(dict(given))
            self.shown: Data = {name: _shown(value) for name, value in self._given.items()}
            json.dumps(self.shown, allow_nan=False)
        except (PydanticSerializationError, TypeError, ValueError) as error:
            raise AgentflowError(
                f"An approver must see every argument, and these are not JSON: {error}"
            ) from None

    def approved(self, args: Data) -> Data:
        """An edited value gets the type of the one that it replaces, such as Decimal."""
        return {name: self._restored(name, value) for name, value in args.items()}

    def _restored(self, name: str, value: Any) -> Any:
        if name not in self._given or self._given[name] is None:
            return value
        if json.dumps(value) == json.dumps(self.shown[name]):
            return self._given[name]
        if type(self._given[name]) in (int, float, str, bool, list, dict):
            return value
        try:
            return TypeAdapter(type(self._given[name])).validate_python(value)
        except Exception as error:
            raise NotPerformed(f"The approved value of {name} cannot be used: {error}") from None


def name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def described(function: Callable[..., Any], terms: Terms) -> Terms:
    return {"description": inspect.getdoc(getattr(function, "func", function)), **terms}


def _shown(value: Any) -> Any:
    # A set's order differs from one process to the next, and the same key must find the same arguments.
    listed = to_jsonable_python(value)
    return sorted(listed, key=json.dumps) if isinstance(value, set | frozenset) else listed
