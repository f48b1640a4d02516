import threading
from concurrent.futures import Future

import pytest

from agentflow.accounts.policies import change_policies
from agentflow.accounts.tokens import issue_token
from agentflow.integrations import connection
from approvals.decisions import decide
from approvals.models import ApprovalRequest
from tests.support.processes import Child, serve, until
from tests.support.tables import publish


@pytest.fixture(scope="package")
def web_process(postgres, tmp_path_factory):
    children = []

    def spawn(command):
        children.append(Child(tmp_path_factory.mktemp("web") / "log", command, lease_seconds=2))

    url = serve(spawn)
    children[0].url = url
    yield children[0]
    children[0].destroy(politely=False)


@pytest.fixture(scope="package")
def server_url(web_process):
    return web_process.url


@pytest.fixture
def allow_all(server, cast):
    rows = "INIT | task_received | | | GATE\nGATE | approve | | | @completed\nGATE | reject | | | @cancelled"

    def give(approval):
        publish(rows, f"for_outside: true\nstates: {{GATE: {{approval: {approval}}}}}", "open")

    give("{quorum: 0, repeatable: true}")
    for agent in (cast.agent, cast.other_agent):
        change_policies(agent, ["open"])
    return give


@pytest.fixture
def server(server_url, cast, monkeypatch):
    """gunicorn, with the environment that a `Client()` reads."""
    monkeypatch.setenv("AGENTFLOW_PUBLIC_URL", server_url)
    monkeypatch.setenv("AGENTFLOW_TOKEN", issue_token(cast.agent))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(connection, "PAUSE_SECONDS", 0.05)
    return server_url


@pytest.fixture
def inbox(server, cast):
    """inbox(n) waits for n open requests, and returns them oldest first, each able to `say` a decision."""

    def wait(count):
        found = ApprovalRequest.objects.filter(status="open").order_by("created_at")
        until(lambda: found.count() == count)
        for request in (requests := list(found)):
            request.say = lambda decision, r=request, **said: decide(
                r.pk, decision, by=cast.approver, digest=r.digest, **said
            )
        return requests

    return wait


@pytest.fixture
def refunds(tmp_path):
    (tmp_path / "refunds").touch()
    return lambda: sorted(int(line.split()[1]) for line in (tmp_path / "refunds").read_text().splitlines())


def meanwhile(function, *arguments, **options):
    """On a daemon thread, so that a failed test does not wait for it."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
