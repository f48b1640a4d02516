"""The one meaning of a search box."""

from django.db.models import Q

from agentflow.machine.data.values import storable_text

MAX_WORDS = 10


def matching(text: str, *fields: str) -> Q:
    """Each word must be somewhere in one of the fields, in any case."""
    words = storable_text(text).split()[:MAX_WORDS]
    return Q(*(Q.create([(f"{field}__icontains", word) for field in fields], Q.OR) for word in words))
