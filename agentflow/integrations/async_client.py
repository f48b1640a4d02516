"""The client for asyncio. A wait holds no thread, and a cancelled one starts nothing."""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from typing_extensions import Self, Unpack

from agentflow.integrations.arguments import Arguments, described, name_of
from agentflow.integrations.attempt import Attempt
from agentflow.integrations.client import FOREVER, Client, as_raised, require_key, result_of
from agentflow.integrations.connection import LONG_POLL_SECONDS, poll_seconds, rest_after
from agentflow.integrations.errors import InDoubt, NotPerformed
from agentflow.integrations.records import Approval, Ask, Call, Data, Terms


class AsyncClient:
    """It takes the arguments of `Client`, and `sync` is one with the same settings."""

    def __init__(self, url: str = "", token: str = "", *, patience: float = 300) -> None:
        self.sync = Client(url, token, patience=patience)

    @classmethod
    def of(cls, client: "Client | AsyncClient | None") -> "AsyncClient":
        if not isinstance(client, Client):
            return client or cls()
        made = cls.__new__(cls)
        made.sync = client
        return made

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.sync.server.close()

    async def call(
        self,
        key: str,
        function: Callable[..., Any],
        arguments: Mapping[str, Any] | None = None,
        *,
        tool: str = "",
        check: Callable[..., Any] | None = None,
        settle: float | None = None,
        timeout: float = FOREVER,
        **terms: Unpack[Terms],
    ) -> Any:
        """As `Client.call`. A function or check that is not async runs on a thread."""
        given, give_up = Arguments(arguments or {}), time.monotonic() + timeout
        name = tool or name_of(function)
        call, attempt = await self.submit_and_begin(
            require_key(key), name, given.shown, described(function, terms)
        )
        while not attempt:
            if (call := await self.wait_for(call, give_up - time.monotonic())).status == "in_doubt" and check:
                try:
                    found = await _result(check, given.approved(call.args))
                except Exception as error:
                    raise InDoubt(call, f"Its check raised {error!r}.") from error
                call = await asyncio.to_thread(self.sync.checked, call, found, settle)
                if found is not None:
                    return found
            if call.status != "approved":
                return result_of(call)
            if not (attempt := await self.begin(call)):
                call = await self.find_call(call.id)
        return await run(attempt, lambda args: _result(function, given.approved(args)))

    async def ask(self, key: str, title: str, subject: Data, **terms: Any) -> Approval:
        return (await self.settle([Ask(key, title, subject, **terms)]))[0]

    async def settle(self, asks: Sequence[Ask]) -> list[Approval]:
        made = [await asyncio.to_thread(self.sync.request, ask) for ask in asks]
        for approval in made:
            while approval.status == "open":
                began, path = time.monotonic(), f"/approvals/{approval.id}?wait={LONG_POLL_SECONDS}"
                if (approval := Approval(**await self.sync.server.watch(path))).status == "open":
                    await asyncio.sleep(rest_after(began, FOREVER))
        return [await asyncio.to_thread(self.sync.claim, approval.id) for approval in made]

    async def submit(self, key: str | None, tool: str, args: Data, **terms: Unpack[Terms]) -> Call:
        return await asyncio.to_thread(self.sync.submit, key, tool, args, **terms)

    async def find_call(self, call_id: str) -> Call:
        return await asyncio.to_thread(self.sync.find_call, call_id)

    async def wait_for(self, call: Call, timeout: float = FOREVER) -> Call:
        give_up = time.monotonic() + timeout
        while call.is_pending and (began := time.monotonic()) < give_up:
            call = Call(**await self.sync.server.watch(f"/calls/{call.id}?wait={poll_seconds(give_up)}"))
            await asyncio.sleep(rest_after(began, give_up) * call.is_pending)
        return call

    async def submit_and_begin(
        self, key: str | None, tool: str, args: Data, terms: Terms
    ) -> tuple[Call, Attempt | None]:
        return await _starting(lambda: self.sync.submit_and_begin(key, tool, args, terms))

    async def begin(self, call: Call) -> Attempt | None:
        return (await _starting(lambda: (call, self.sync.begin(call))))[1]


async def run(attempt: Attempt, function: Callable[[Data], Awaitable[Any]]) -> Any:
    try:
        result = await function(attempt.call.args)
    except asyncio.CancelledError:
        attempt.abandon()  # What it had handed to a thread or a server may still go on.
        raise
    except BaseException as error:
        await asyncio.to_thread(attempt.failed, error)
        raise as_raised(attempt, error)  # noqa: B904
    await asyncio.shield(asyncio.to_thread(attempt.done, result))
    return result


async def _result(function: Callable[..., Any], arguments: Data) -> Any:
    is_async = inspect.iscoroutinefunction(function)
    result = function(**arguments) if is_async else await asyncio.to_thread(function, **arguments)
    return await result if inspect.isawaitable(result) else result


async def _starting(start: Callable[[], tuple[Call, Attempt | None]]) -> tuple[Call, Attempt | None]:
    """If the caller is cancelled meanwhile, an attempt that was started for it is given back."""
    is_given_up, lock, started = threading.Event(), threading.Lock(), list[Attempt]()

    def give_back() -> None:
        with lock:
            if is_given_up.is_set() and started:
                started.pop().failed(NotPerformed("It was cancelled before it began."))

    def begin() -> tuple[Call, Attempt | None]:
        call, attempt = start()
        started.extend(filter(None, [attempt]))
        give_back()
        return call, attempt

    try:
        return await asyncio.to_thread(begin)
    except asyncio.CancelledError:
        is_given_up.set()
        threading.Thread(target=give_back).start()
        raise
