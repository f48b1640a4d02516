"""The users that tests share."""

from types import SimpleNamespace

import pytest

from agentflow.accounts.people import add_user
from agentflow.accounts.roles import Role


def make_cast():
    def user(name, *roles, groups=()):
        return add_user(name, f"{name}@example.com", roles, groups)

    return SimpleNamespace(
        agent=user("agent", Role.AGENT),
        other_agent=user("other_agent", Role.AGENT),
        approver=user("approver", Role.APPROVER),
        finance=user("finance", Role.APPROVER, groups=["finance"]),
        operator=user("operator", Role.OPERATOR),
        auditor=user("auditor", Role.AUDITOR),
    )


@pytest.fixture
def cast(database):
    return make_cast()
