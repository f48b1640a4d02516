"""A function whose every use is a call."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

from agentflow.integrations.async_client import AsyncClient
from agentflow.integrations.client import Client

F = TypeVar("F", bound=Callable[..., Any])


def gated(
    key: str | Callable[..., str], *, client: Client | AsyncClient | None = None, **options: Any
) -> Callable[[F], F]:
    """`key` is text with arguments' names in braces, or a function of them. `options` are those of `call`."""
    connected = cache(lambda: AsyncClient.of(client))

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        if any(
            each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL, each.VAR_KEYWORD)
            for each in signature.parameters.values()
        ):
            raise TypeError(
                f"An approver sees arguments by name, so each of {function.__name__}'s needs one."
            )

        def call(through: Client | AsyncClient, /, *positional: Any, **named: Any) -> Any:
            bound = signature.bind(*positional, **named)
            bound.apply_defaults()
            name = key.format(**bound.arguments) if isinstance(key, str) else key(**bound.arguments)
            return through.call(name, function, bound.arguments, **options)

        def blocking(*positional: Any, **named: Any) -> Any:
            return call(connected().sync, *positional, **named)

        async def awaited(*positional: Any, **named: Any) -> Any:
            return await call(connected(), *positional, **named)

        return cast(F, wraps(function)(awaited if inspect.iscoroutinefunction(function) else blocking))

    return decorate
