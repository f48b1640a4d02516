import asyncio
import threading
import time
from decimal import Decimal
from types import SimpleNamespace

import psutil
import pytest

from agentflow.integrations import (
    AgentflowError,
    AsyncClient,
    Client,
    InDoubt,
    NotPerformed,
    Pending,
    Rejected,
    ResultLost,
    gated,
)
from agentflow.records.models import Effect, Task
from tests.integrations.conftest import meanwhile
from tests.support.manual import blocks
from tests.support.processes import until


@pytest.fixture(params=["sync", "async"])
def call(request, server):
    if request.param == "sync":
        return Client().call
    return lambda *arguments, **options: asyncio.run(AsyncClient().call(*arguments, **options))


def tool(*answers):
    def refund(**arguments):
        refund.runs.append(arguments)
        if isinstance(answer := answers[len(refund.runs) - 1], Exception):
            raise answer
        return answer

    refund.runs = []
    return refund


def test_it_runs_once_with_the_approved_arguments_in_their_own_types(call, inbox):
    refund, given = tool({"receipt": 1}), {"euros": Decimal("80.10"), "tags": ("a",)}
    with pytest.raises(Pending) as pending:
        call("k", refund, given, timeout=0)
    running = [meanwhile(call, "k", refund, given) for _ in range(2)]
    assert str(inbox(1)[0].pk) in pending.value.call.url
    inbox(1)[0].say("approve", edits={"args.euros": "60.05"})
    assert [*(each.result(30) for each in running), call("k", refund, given)] == [{"receipt": 1}] * 3
    assert refund.runs == [{"euros": Decimal("60.05"), "tags": ("a",)}]


def test_a_rejection_has_its_reason(call, inbox):
    running = meanwhile(call, "k", tool(), {})
    inbox(1)[0].say("reject", comment="Paid last week.")
    assert type(running.exception(30)) is Rejected
    assert "Paid last week." in running.exception().reason


def test_after_an_error_only_certainty_or_a_check_lets_it_run_again(call, allow_all):
    refund = tool(NotPerformed("Closed"), TimeoutError("Bank"), TimeoutError("Bank"))
    with pytest.raises(NotPerformed):
        call("k", refund, {"n": 1})
    with pytest.raises(InDoubt, match="Bank"):
        call("k", refund, {"n": 1})
    for options in (
        {},
        {"check": lambda n: None},
        {"check": lambda n: None, "settle": 60},
        {"check": lambda n: 1 / 0, "settle": 0},
    ):
        with pytest.raises(InDoubt):
            call("k", refund, {"n": 1}, **options)
    assert len(refund.runs) == 2
    with pytest.raises(InDoubt):
        call("k", refund, {"n": 1}, check=lambda n: None, settle=0)
    assert (call("k", refund, {"n": 1}, check=lambda n: {"found": n}), len(refund.runs)) == ({"found": 1}, 3)


@pytest.mark.parametrize("result", [object(), "x" * 11_000_000, float("nan"), "\ud800", iter([1])], ids=type)
def test_a_result_that_cannot_be_kept_is_returned_and_the_call_is_done(allow_all, result):
    refund = tool(result)
    assert Client().call("k", refund) is result
    with pytest.raises(ResultLost):
        Client().call("k", refund)
    assert (Task.objects.get().status, len(refund.runs)) == ("completed", 1)


def test_arguments_that_nobody_could_read_are_refused(server):
    with pytest.raises(AgentflowError, match="not JSON"):
        Client().call("k", tool(), {"connection": object()})


def test_a_slow_tool_keeps_its_lease(allow_all):
    def slow():
        time.sleep(2.5)
        return Client().submit("k", "slow", {}).status

    assert Client().call("k", slow) == "running"


def test_an_outcome_waits_for_a_server_that_was_away(allow_all, monkeypatch):
    client = Client()
    there = client.server._http.base_url

    def refund():
        client.server._http.base_url = "http://127.0.0.1:1"
        threading.Timer(0.5, setattr, [client.server._http, "base_url", there]).start()
        return "R"

    assert (client.call("k", refund), Effect.objects.get().result) == ("R", {"result": "R"})


def test_the_manuals_code(allow_all):
    refund = tool("R")
    exec(blocks("integrations", "Any Python")[0], made := {"refund": refund, "find_refund": None})
    assert (made["receipt"], refund.runs) == ("R", [{"order": 1042, "euros": 80}])
    exec(
        blocks("integrations", "A decorator, and asyncio")[0],
        made := {"bank": SimpleNamespace(refund=lambda *given: {"paid": given})},
    )
    assert [made["refund"](7, 5), made["refund"](order=7, euros=5)] == [{"paid": (7, 5)}, {"paid": [7, 5]}]


def test_a_cancelled_wait_starts_nothing(inbox):
    ran = []

    @gated("k-{n}")
    async def refund(n):
        ran.append(n)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(refund(1), 0.5))
    inbox(1)[0].say("approve")
    assert (ran, Task.objects.get().status) == ([], "queued")
    asyncio.run(refund(1))
    assert ran == [1]


def test_many_wait_with_no_thread_each_and_all_hear(inbox, web_process):
    async def wait():
        client = AsyncClient()
        call = await client.submit("k", "refund", {})
        return await asyncio.gather(
            *(client.sync.server.watch(f"/calls/{call.id}?wait=25") for _ in range(100))
        )

    waiting, [worker] = meanwhile(asyncio.run, wait()), psutil.Process(web_process.pid).children()
    until(lambda: len(worker.net_connections("tcp")) > 100)
    assert (worker.num_threads() < 30, waiting.done()) == (True, False)
    inbox(1)[0].say("approve")
    assert {each["status"] for each in waiting.result(20)} == {"approved"}
