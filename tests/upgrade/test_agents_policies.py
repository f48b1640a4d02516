from importlib import import_module

from django.apps import apps

from agentflow import engine
from agentflow.accounts.models import AgentPolicy
from agentflow.accounts.policies import change_policies, policies_of
from tests.api.test_calls import ROWS
from tests.support.tables import publish


def test_an_agent_keeps_the_policies_that_it_has_used(api, cast):
    for name in ("used", "only-started"):
        publish(ROWS, "for_outside: true", name)
    change_policies(cast.agent, ["approval", "used"])
    for policy in (None, "used"):
        api(cast.agent, "/approvals", {"key": f"{policy}", "title": "t", "subject": {}, "policy": policy})
    engine.start("only-started", {}, by=cast.agent)
    AgentPolicy.objects.all().delete()
    import_module("approvals.migrations.0005_calls").give_policies_that_were_used(apps, None)
    assert (policies_of(cast.agent), policies_of(cast.other_agent)) == (["approval", "used"], [])
