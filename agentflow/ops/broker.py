from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections, transaction

NOT_INSTALLED = (
    "This database is not yet set up as the broker, so run `agentflow migrate` with these settings."
)


def lacks_broker(using: str = DEFAULT_DB_ALIAS) -> bool:
    """As after migrating with another broker."""
    if getattr(settings, "AGENTFLOW_BROKER_URL", None) != "":
        return False
    with connections[using].cursor() as cursor:
        cursor.execute("SELECT to_regclass('pgmq.meta')")
        return bool(cursor.fetchone() == (None,))


def install_broker(using: str, **_: Any) -> None:
    """After migrating, add pgmq's schema if the broker is this database. Its script cannot run twice."""
    if lacks_broker(using):
        from pgmq.install import get_embedded_install_sql  # Slow to import, and needed once.

        with transaction.atomic(using), connections[using].cursor() as cursor:
            cursor.execute(get_embedded_install_sql())
