"""Doing what a form asks only once, however often the browser sends it."""

import json
from base64 import urlsafe_b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet
from django.db import Error, connection
from django.db.models.functions import Now
from django.utils.crypto import salted_hmac

from agentflow.accounts.models import Submission

KEEP = timedelta(days=1)


def once(content: str, act: Callable[[], Any]) -> Any:
    """What `act` returns, or has returned for the same content before. An exception is not remembered."""
    key = salted_hmac("agentflow.submission", content, algorithm="sha256").hexdigest()
    # The result may be a new token, which must not be readable from the database.
    cipher = Fernet(urlsafe_b64encode(salted_hmac("agentflow.result", content, algorithm="sha256").digest()))
    with _one_at_a_time(int(key[:15], 16)):
        if earlier := Submission.objects.filter(pk=key).first():
            return json.loads(cipher.decrypt(earlier.ciphertext))
        result = act()
        Submission.objects.create(key=key, ciphertext=cipher.encrypt(json.dumps(result).encode()).decode())
    Submission.objects.filter(at__lt=Now() - KEEP).delete()
    return result


@contextmanager
def _one_at_a_time(key: int) -> Iterator[None]:
    """It opens no transaction, since an act may commit several, or commit and then refuse."""
    in_transaction = connection.in_atomic_block  # As in a host project with ATOMIC_REQUESTS.
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_advisory{'_xact' * in_transaction}_lock(%s)", [key])
    try:
        yield
    finally:
        if not in_transaction:
            with suppress(Error), connection.cursor() as cursor:  # A lost connection has let go already.
                cursor.execute("SELECT pg_advisory_unlock(%s)", [key])
