"""Checks of an installation. Each returns what is wrong, with its remedy."""

from collections.abc import Callable, Iterator
from datetime import timedelta

import httpx
from django.conf import settings
from django.core.mail import get_connection
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Count, F, Q
from django.utils import timezone

from agentflow.accounts import outbox
from agentflow.engine import child_only
from agentflow.engine.waking import line_to_broker
from agentflow.machine.actions import registry
from agentflow.machine.checks import foreseen_stops, misreading
from agentflow.machine.derived import drift
from agentflow.ops import keys
from agentflow.ops.broker import NOT_INSTALLED, lacks_broker
from agentflow.ops.command import cause_of
from agentflow.ops.safe_settings import SHORTEST_KEY
from agentflow.records.encryption import decrypt, key_mark
from agentflow.records.models import Secret, Status, Webhook, Worker, Workflow, WorkflowVersion
from agentflow.records.models.workflow import program_of
from agentflow.records.writable import why_not_writable

SECONDS = 5
MOST_DRIFT = timedelta(seconds=5)


def database() -> Iterator[str]:
    if why := why_not_writable():
        yield why
    executor = MigrationExecutor(connection)
    if waiting := executor.migration_plan(executor.loader.graph.leaf_nodes()):
        yield f"Migrations are still to be applied: {len(waiting)}. Run `agentflow migrate`."
    with connection.cursor() as cursor:
        cursor.execute("SHOW fsync")
        if cursor.fetchone() == ("off",):
            yield "fsync is off, so a power cut could lose an intent and repeat its effect. Turn it on."
        cursor.execute(
            "SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname ~ '^pgtrigger' AND tgenabled = 'D'"
        )
        for [table] in sorted(set(cursor.fetchall())):
            yield f"A trigger that guards {table} is disabled. Run `agentflow pgtrigger enable`."
        cursor.execute("SELECT clock_timestamp()")
        if (gap := abs(cursor.fetchone()[0] - timezone.now())) > MOST_DRIFT:
            yield f"This host's clock is {gap.total_seconds():.0f} s from the database's. Set both by NTP."


def broker() -> Iterator[str]:
    if lacks_broker():
        yield NOT_INSTALLED
        return
    try:
        with line_to_broker() as send_wake_up:
            send_wake_up(None)
    except Exception as error:
        yield f"It takes no message, so work starts late ({cause_of(error)}). Check AGENTFLOW_BROKER_URL."


def workers() -> Iterator[str]:
    if not (alive := list(Worker.objects.alive())):
        yield "None is running. Start one with `agentflow worker`."
        return
    known = {action for worker in alive for action in worker.actions}
    current = Workflow.objects.exclude(current=None).order_by("name").values_list("name", "current")
    for name, version in current:
        if lacking := sorted(program_of(version).actions.keys() - known):
            yield f"None has {', '.join(lacking)}, which {name} uses. Check their AGENTFLOW_ACTIONS."


def mail() -> Iterator[str]:
    """Signs in to the server, and sends nothing."""
    if not settings.EMAIL_HOST:
        if getattr(settings, "AGENTFLOW_NOTIFY", True):
            yield "No server is set, so nobody is told. Set AGENTFLOW_EMAIL_URL, or AGENTFLOW_NOTIFY=false."
        return
    try:
        with get_connection(timeout=SECONDS):
            pass
    except OSError as error:
        yield f"{settings.EMAIL_HOST} cannot be used ({cause_of(error)}). Check AGENTFLOW_EMAIL_URL."
    if last := outbox.stuck().order_by("pk").last():
        yield f"Mails that have failed, and will be tried again: {outbox.stuck().count():,}. {last.error}"
    if last := outbox.given_up().order_by("pk").last():
        yield f"Mails that were given up lately: {outbox.given_up().count():,}. {last.error}"


def webhooks() -> Iterator[str]:
    if last := Webhook.failing().last():
        yield f"Not delivered: {Webhook.failing().count():,}. {last.error}"


def public_url() -> Iterator[str]:
    url = outbox.public_url("sign-in")
    try:
        # Not through a proxy that the environment names, which may not know an inside address.
        with httpx.Client(timeout=SECONDS, transport=httpx.HTTPTransport()) as client:
            response = client.get(url)
    except httpx.HTTPError as error:
        yield f"{url} does not answer ({cause_of(error)}). Check AGENTFLOW_PUBLIC_URL, which email links use."
        return
    if response.is_redirect and response.headers["Location"] == url:
        yield f"{url} redirects to itself. The proxy must send `X-Forwarded-Proto: https`."
    elif response.status_code != 200 or "agentflow" not in response.text:
        yield f"{url} answers {response.status_code}, and not with the sign-in page. Check the proxy."


def key() -> Iterator[str]:
    if len(str(settings.SECRET_KEY)) < SHORTEST_KEY:
        yield "It is short enough to guess. Make another with `openssl rand -base64 48`."
    if not keys.fits():
        yield keys.WRONG_KEY
    live = Secret.objects.filter(task__ended_at=None).order_by("task__created_at")
    if not all(decrypt(secret.ciphertext) for secret in (live.first(), live.last()) if secret):
        yield "Unfinished tasks have secrets under another. Put that one in AGENTFLOW_OLD_SECRET_KEYS."
    for worker in Worker.objects.alive().exclude(key_mark__in=["", key_mark()]):
        yield (
            f"The worker {worker.pid} on {worker.host} has another, so it cannot read tasks' secrets. "
            "Give every process the same AGENTFLOW_SECRET_KEY."
        )


def tables() -> Iterator[str]:
    """A version is live while new tasks start on it, or an old one still has actions or undos to run."""
    unfinished = Q(tasks__isnull=False, tasks__ended_at=None) | Q(
        tasks__status__in=[Status.COMPENSATING, Status.IN_DOUBT, Status.COMPENSATION_FAILED]
    )
    versions = WorkflowVersion.objects.annotate(live=Count("tasks", filter=unfinished))
    live = versions.filter(Q(live__gt=0) | Q(workflow__current=F("pk"))).order_by("workflow__name", "number")
    for pk, current, name, number, tasks in live.values_list(
        "pk", "workflow__current", "workflow__name", "number", "live"
    ):
        program, version = program_of(pk), f"{name} version {number} (unfinished tasks: {tasks})"
        if changes := drift(program, registry):
            remedy = "Put the code back, or publish the table again once its tasks have ended."
            yield f"{version}: {'; '.join(changes)}. {remedy}"
        if mistake := misreading(program):
            yield f"{version} starts no new task. {mistake}"
            continue
        unmarked = (each for each in child_only.findings(program) if each.path == ("child_only",))
        for finding in (*foreseen_stops(program, registry), *(unmarked if pk == current else ())):
            yield f"{version}: {finding.said}"


CHECKS: dict[str, Callable[[], Iterator[str]]] = {
    "database": database,
    "broker": broker,
    "workers": workers,
    "mail": mail,
    "webhooks": webhooks,
    "public URL": public_url,
    "key": key,
    "tables": tables,
}
