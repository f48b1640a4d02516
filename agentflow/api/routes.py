from django.http import HttpRequest
from ninja import NinjaAPI
from ninja.security import HttpBearer

from agentflow.accounts.people import user_with_token
from agentflow.accounts.roles import User
from agentflow.api import approvals, commands, problems, tasks


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := user_with_token(token):
            request.user = user
        return user


api = NinjaAPI(title="agentflow", version="1", urls_namespace="api", auth=BearerToken(), docs_url=None)
api.add_router("", tasks.router)
api.add_router("", commands.router)
api.add_router("", approvals.router)
problems.install(api)
