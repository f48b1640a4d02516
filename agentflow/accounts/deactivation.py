"""Ending what a person could come back in with, so that reactivating them revives none of it."""

from typing import Any

from django.apps import apps
from django.contrib.auth import SESSION_KEY
from django.db.models import F
from django.db.models.functions import Now

from agentflow.accounts.models import Preferences
from agentflow.accounts.roles import User
from agentflow.accounts.tokens import revoke_tokens


def end_access(user: User, by: User) -> None:
    """Their tokens, password links and sessions. Their password stays."""
    revoke_tokens(user, by=by)
    Preferences.objects.get_or_create(user=user)
    Preferences.objects.filter(user=user).update(activation_changes=F("activation_changes") + 1)
    sessions = apps.get_model("sessions", "Session").objects.filter(expire_date__gt=Now())
    theirs = [each.pk for each in sessions.iterator() if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    sessions.filter(pk__in=theirs).delete()


def revoke_if_inactive(instance: User, created: bool, raw: bool, **_: Any) -> None:
    """For Django's `post_save`, the only way to hear that a host project has deactivated somebody."""
    if not (created or raw or instance.is_active):
        revoke_tokens(instance)
