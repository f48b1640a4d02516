from typing import Any

from django.conf import settings
from django.db import connections, transaction


def install_broker(using: str, **_: Any) -> None:
    """After migrating, add pgmq's schema if the broker is this database. Its script cannot run twice."""
    if getattr(settings, "AGENTFLOW_BROKER_URL", None) != "":
        return
    with transaction.atomic(using), connections[using].cursor() as cursor:
        cursor.execute("SELECT to_regclass('pgmq.meta')")
        if cursor.fetchone() == (None,):
            from pgmq.install import get_embedded_install_sql  # Slow to import, and needed once.

            cursor.execute(get_embedded_install_sql())
