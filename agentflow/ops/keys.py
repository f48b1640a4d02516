"""A database belongs with one secret key. Under another, its secrets could not be read."""

from django.db import transaction

from agentflow.accounts.roles import owns_users
from agentflow.records import audit
from agentflow.records.encryption import all_keys, key_mark
from agentflow.records.models import Installation

WRONG_KEY = (
    "The secret key is not the one that this database was used with. Set AGENTFLOW_SECRET_KEY to that one, "
    "which a backup keeps in FILE.key. To change keys, put the old one in AGENTFLOW_OLD_SECRET_KEYS. "
    "If it is lost for good, run `agentflow newkey`."
)


def fits() -> bool:
    return Installation.current().key_mark in ("", *map(key_mark, all_keys()))


def claim() -> bool:
    """Whether the key fits. The database goes with the first key used, and then with each successor."""
    if not owns_users():
        return True  # A host project's key is its own business.
    if (mark := Installation.current().key_mark) != key_mark() and fits():
        installation, _ = Installation.objects.get_or_create(pk=1)
        Installation.objects.filter(pk=installation.pk, key_mark=mark).update(key_mark=key_mark())
    return fits()


@transaction.atomic
def replace_lost_key() -> None:
    Installation.objects.update_or_create(pk=1, defaults={"key_mark": key_mark()})
    audit.record_system(None, "new_key", key_mark())
