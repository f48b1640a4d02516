"""API tokens."""

import secrets

from django.contrib.auth import get_user_model
from django.db import transaction
from django.db.models import QuerySet, TextField

from agentflow.accounts.models import Token
from agentflow.accounts.roles import User, with_groups
from agentflow.machine.data.values import sha256, storable_text
from agentflow.machine.errors import Conflict
from agentflow.records import audit
from agentflow.records.prepared import Given, Prepared


@transaction.atomic
def issue_token(user: User, name: str = "", *, by: User = None) -> str:
    if not user.is_active:
        raise Conflict(f"{user.get_username()} is not active, so a token would not work.")
    secret = f"af_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(
        user=user, sha256=sha256(secret), start=secret[:7], name=storable_text(name, 90)[:100]
    )
    audit.record_system(by, "issue_token", user.get_username()[:100], token=token.pk)
    return secret


@transaction.atomic
def revoke_tokens(user: User, token_id: int | None = None, *, by: User = None) -> int:
    """One of the user's tokens, or all of them."""
    tokens = _tokens(user, token_id)
    if ids := list(tokens.values_list("pk", flat=True)):
        tokens.delete()
        audit.record_system(by, "revoke_token", user.get_username()[:100], tokens=ids)
    return len(ids)


@transaction.atomic
def confirm_tokens(user: User, token_id: int | None = None, *, by: User = None) -> int:
    """Let one of the user's suspended tokens work again, or all of them."""
    tokens = _tokens(user, token_id).filter(is_suspended=True)
    if ids := list(tokens.values_list("pk", flat=True)):
        tokens.update(is_suspended=False)
        audit.record_system(by, "confirm_token", user.get_username()[:100], tokens=ids)
    return len(ids)


def count_suspended() -> int:
    return Token.objects.filter(is_suspended=True).count()


def is_suspended(secret: str) -> bool:
    return Token.objects.filter(sha256=sha256(secret), is_suspended=True).exists()


def user_with_token(secret: str) -> User | None:
    user = _owner.first(sha256(secret))
    return user if user and user.is_active else None


_owner = Prepared(
    lambda: with_groups(
        get_user_model()._default_manager.filter(
            agentflow_tokens__sha256=Given(1, TextField()), agentflow_tokens__is_suspended=False
        )
    )
)


def _tokens(user: User, token_id: int | None) -> QuerySet[Token]:
    return Token.objects.filter(user=user, **({} if token_id is None else {"pk": token_id}))
