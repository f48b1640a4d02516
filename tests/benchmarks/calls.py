"""Agents that run elsewhere, against one default `web`: an allowed call, and a thousand that wait."""

import asyncio
import json
import os
import statistics
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psutil

from agentflow.accounts.people import add_user
from agentflow.accounts.policies import change_policies
from agentflow.accounts.roles import Role
from agentflow.accounts.tokens import issue_token
from agentflow.integrations import Client
from agentflow.records.models import Effect
from approvals.decisions import decide
from approvals.models import ApprovalRequest
from tests.benchmarks.backlog import CONNECTIONS
from tests.support.processes import Child, serve
from tests.support.tables import publish

ROWS = "INIT | task_received | | | GATE\nGATE | approve | | | @completed\nGATE | reject | | | @cancelled"
RULES = """for_outside: true\nstates: {GATE: {approval: {rules: [{when: 'context.tool == "read"', quorum: 0}]}}}"""
SAMPLES, AGENTS = 300, 1000


def measure(driver, *_):
    agent, approver = (
        add_user(f"bench-{role}", f"{role}@example.com", [role]) for role in (Role.AGENT, Role.APPROVER)
    )
    publish(ROWS, RULES, "tools")
    change_policies(agent, ["tools"])
    children, log = [], Path(os.environ["BENCHMARK_FOLDER"], "web.log")
    url = serve(lambda command: children.append(Child(log, command[:-2])))
    try:
        client = Client(url, issue_token(agent))
        return _allowed(client, url) | asyncio.run(_waiting(client, url, approver, children[0], driver))
    finally:
        children[0].destroy(politely=True)


def _allowed(client, url):
    calls, bare = [], []
    with httpx.Client(trust_env=False) as http:
        for n in range(SAMPLES):
            calls.append(_timed(client.call, f"read-{n}", dict, {"n": n}, tool="read", thread="t"))
            bare.append(_timed(http.get, f"{url}/healthz"))
    assert Effect.objects.filter(action="call:read", status="done").count() == SAMPLES
    call, request = statistics.median(calls), statistics.median(bare)
    return {
        "ms that an allowed call adds, median": call,
        "ms for /healthz": request,
        "times /healthz": call / request,
    }


def _timed(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return 1000 * (time.perf_counter() - began)


async def _waiting(client, url, approver, web, driver):
    ids = [client.submit(f"pay-{n}", "pay", {"n": n}).id for n in range(AGENTS)]
    heard, decided = {}, {}

    async def wait(call_id):
        """Over a plain socket, since a thousand clients in one process would be what is measured."""
        while call_id not in heard:
            reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
            headers = f"Host: localhost\r\nAuthorization: Bearer {client.server.token}\r\nConnection: close"
            writer.write(f"GET /api/v1/calls/{call_id}?wait=20 HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            if json.loads((await reader.read()).partition(b"\r\n\r\n")[2])["status"] == "approved":
                heard[call_id] = time.monotonic()
            writer.close()

    def approve_all():
        for request in ApprovalRequest.objects.filter(status="open").order_by("?"):
            decide(request.pk, "approve", by=approver, digest=request.digest)
            decided[request.commission_id] = time.monotonic()
            time.sleep(0.02)

    waiters = []
    for call_id in ids:
        waiters.append(asyncio.create_task(wait(call_id)))
        await asyncio.sleep(0.01)
    await asyncio.sleep(5)
    processes = [psutil.Process(web.pid), *web.family()]
    figures = {
        "sockets held by web": sum(len(each.net_connections("tcp")) for each in processes),
        "its threads": sum(each.num_threads() for each in processes),
        "database connections, with a worker's": await asyncio.to_thread(driver.ask, CONNECTIONS),
    }
    await asyncio.gather(asyncio.to_thread(approve_all), *waiters)
    delays = [1000 * (heard[call_id] - decided[call_id]) for call_id in ids]
    return figures | {
        "ms until a decision is heard, median": statistics.median(delays),
        "ms at most": max(delays),
    }
