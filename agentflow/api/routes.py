from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path, reverse
from ninja import NinjaAPI, Swagger
from ninja.security import HttpBearer

from agentflow.accounts.roles import User
from agentflow.accounts.tokens import is_suspended, user_with_token
from agentflow.api import approvals, batches, bodies, commands, problems, store, strictness, tasks, traces
from agentflow.pages.views import CONTENT_SECURITY_POLICY


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if user := user_with_token(token):
            request.user = user
        elif is_suspended(token):
            raise problems.Suspended
        return user


class Api(NinjaAPI):
    def get_root_path(self, path_params: dict[str, Any]) -> str:
        # Ninja does not expect its namespace to lie inside another.
        return reverse("agentflow:api:api-root")


class Docs(Swagger):
    """From the copy of Swagger UI that Ninja ships."""

    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        response = super().render_page(request, api, **kwargs)
        response["Content-Security-Policy"] = CONTENT_SECURITY_POLICY.replace(
            "img-src 'self'", "img-src 'self' data:"
        )
        return response

    def get_openapi_url(self, api: NinjaAPI, path_params: dict[str, Any]) -> str:
        return reverse("agentflow:api:openapi-json")


api = Api(
    title="agentflow",
    version="1",
    description="Press Authorize, and give a token from `agentflow token NAME`. Errors are problem+json.",
    urls_namespace="api",
    auth=BearerToken(),
    parser=bodies.ExactParser(),
    docs=Docs(settings={"validatorUrl": None}),
)
api.add_decorator(strictness.known_parameters)
for module in (tasks, commands, batches, approvals, store, traces):
    api.add_router("", module.router, tags=[module.__name__.rpartition(".")[2]])
problems.install(api)

urlpatterns: list[Any] = api.urls[0]
for pattern in urlpatterns:
    pattern.callback = bodies.with_chunks(strictness.known_method(pattern.callback))
urlpatterns.append(path("<path:rest>", strictness.no_route))
