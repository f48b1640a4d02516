from typing import Any

from django.http import HttpRequest
from django.urls import path, reverse
from ninja import NinjaAPI
from ninja.security import HttpBearer

from agentflow.accounts.roles import User
from agentflow.accounts.tokens import user_with_token
from agentflow.api import approvals, batches, commands, problems, strictness, tasks


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := user_with_token(token):
            request.user = user
        return user


class Api(NinjaAPI):
    def get_root_path(self, path_params: dict[str, Any]) -> str:
        # Ninja does not expect its namespace to lie inside another.
        return reverse("agentflow:api:api-root")


api = Api(title="agentflow", version="1", urls_namespace="api", auth=BearerToken(), docs_url=None)
api.add_decorator(strictness.known_parameters)
api.add_router("", tasks.router)
api.add_router("", commands.router)
api.add_router("", batches.router)
api.add_router("", approvals.router)
problems.install(api)

urlpatterns: list[Any] = api.urls[0]
for pattern in urlpatterns:
    pattern.callback = strictness.known_method(pattern.callback)
urlpatterns.append(path("<path:rest>", strictness.no_route))
