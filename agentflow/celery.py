"""The Celery app. Its one job is a wake-up; the work itself is in PostgreSQL."""

import os
import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from django.conf import settings
from psycopg.conninfo import make_conninfo

from agentflow.ops.connecting import libpq_parameters

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentflow.settings")


def _verifying(url: str) -> dict[str, Any]:
    """Left to itself, Kombu accepts any certificate."""
    parts = urlsplit(url)
    if parts.scheme == "rediss":
        # In the query, because any `ssl_` option there, such as `ssl_ca_certs`, replaces all other settings.
        query = {"ssl_cert_reqs": "CERT_REQUIRED", "ssl_check_hostname": "true"} | dict(
            parse_qsl(parts.query)
        )
        return {"broker_url": parts._replace(query=urlencode(query)).geturl()}
    checked = {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": parts.hostname}
    return {"broker_url": url, "broker_use_ssl": parts.scheme == "amqps" and checked}


def _broker() -> dict[str, Any]:
    if settings.AGENTFLOW_BROKER_URL:
        # Without timeouts, publishing to a dead broker blocks for up to 45 s.
        options: dict[str, Any] = {"socket_connect_timeout": 2, "socket_timeout": 5}
        # Redis need not keep a copy of a wake-up until it is acknowledged.
        options["ack_emulation"] = False
        return _verifying(settings.AGENTFLOW_BROKER_URL) | {"broker_transport_options": options}
    database = libpq_parameters()
    # A wake-up that is lost in a crash does no harm, so it need not wait for the disk.
    database["options"] = f"{database.get('options', '')} -c synchronous_commit=off".strip()
    options = {
        # As key=value pairs: the transport misreads a URI that names a socket.
        "conn_string": make_conninfo(**database),
        "init_extension": False,
        "pool_size": 2,
        "pool_timeout": 2,
        "visibility_timeout": 30,
        # Be woken by NOTIFY instead of long polling, which is ten times slower in a burst.
        "use_notify": True,
        "notify_throttle_interval_ms": 0,
        "wait_time_seconds": 0,
        "polling_interval": 0.1,
    }
    # The transport ignores the URL's host, and warns if there is none.
    return {
        "broker_url": "pgmq://database",
        "broker_transport": "agentflow.ops.transport:Transport",
        "broker_transport_options": options,
    }


app = Celery("agentflow")
app.conf.update(
    task_default_queue="agentflow",
    task_ignore_result=True,
    task_publish_retry=False,
    broker_connection_timeout=2,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=1,
    **_broker(),
)
