import json

import pytest

from agentflow.accounts.tokens import issue_token


@pytest.fixture
def api(client, cast):
    """api(user, path) is a GET, and api(user, path, body) a POST."""

    def call(user, path, body=None):
        headers = {"Authorization": f"Bearer {issue_token(user) if user else 'wrong'}"}
        if body is None:
            return client.get(f"/api/v1{path}", headers=headers)
        data = body if isinstance(body, bytes) else json.dumps(body)
        return client.post(f"/api/v1{path}", data, content_type="application/json", headers=headers)

    return call
