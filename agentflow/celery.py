"""The Celery app. Its jobs say only that something is due. The work itself is in PostgreSQL."""

import gc
import os
import ssl
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import billiard.pool
from celery import Celery, signals
from django.conf import settings

from agentflow.ops.connecting import libpq_parameters
from agentflow.ops.worker_options import PROCESSES, why_too_many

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
        # Redis need not keep a copy of a job until it is acknowledged.
        options["ack_emulation"] = False
        return _verifying(settings.AGENTFLOW_BROKER_URL) | {"broker_transport_options": options}
    database = libpq_parameters()
    # A job that is lost in a crash does no harm, so it need not wait for the disk.
    database["options"] = f"{database.get('options', '')} -c synchronous_commit=off".strip()
    database["target_session_attrs"] = "read-write"
    options = {"database": database, "visibility_timeout": 30, "wait_time_seconds": 0}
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
    # Flower needs it, and the default broker does not support it.
    worker_enable_remote_control=bool(settings.AGENTFLOW_BROKER_URL),
    worker_concurrency=PROCESSES,
    # Until then, Celery goes on counting the job of a killed process against the pool.
    worker_lost_wait=0.5,
    # Or Celery would close the connection pool around each job.
    CELERY_DB_REUSE_MAX=10**12,
    # Without it, a broken connection leaves the worker taking fewer jobs than it has processes.
    worker_enable_prefetch_count_reduction=False,
    worker_hijack_root_logger=False,
    worker_prefetch_multiplier=1,
    **_broker(),
)


@signals.worker_init.connect
def prepare_worker(sender: Any, **_: Any) -> None:
    if sender.app is app and "prefork" in getattr(sender.pool_cls, "__module__", str(sender.pool_cls)):
        # Celery would swallow any other exception.
        if isinstance(sender.concurrency, int) and (why := why_too_many(sender.concurrency)):
            raise SystemExit(why)
        # On SIGTERM, Celery forgets a job that is on its way to a process. That process would then wait 30 s
        # for its result to be read, and this makes it 5 s.
        billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT = 50
        # The pool's processes share this one's memory only while the collector leaves it alone.
        gc.collect()
        gc.freeze()
