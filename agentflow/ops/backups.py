"""Backing the database up with pg_dump, and restoring it without repeating what has happened since."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from psycopg.conninfo import make_conninfo

from agentflow.accounts.models import Token
from agentflow.engine.effects.failover import current_timeline, pause_effects
from agentflow.home import KEY_FILE, Home
from agentflow.ops import keys
from agentflow.ops.binaries import find_binaries
from agentflow.ops.command import RESTORING, CannotRun, require_database
from agentflow.ops.connecting import libpq_parameters
from agentflow.ops.postgres import Postgres, lock_home
from agentflow.records.clock import database_now
from agentflow.records.models import Installation
from approvals.models import KnownBrowser, Link


@dataclass(frozen=True)
class Restored:
    paused: list[str]
    # How many are suspended.
    tokens: int
    key_fits: bool


def back_up(file: Path) -> Path | None:
    """One consistent snapshot, while everything runs. The file appears only once it is whole.

    A key that was generated into the home has no other copy, so it goes in a second file, which is returned.
    """
    home, key_file = _home_with_key(), _key_file(file)
    key = home.recall(KEY_FILE) if home else ""
    if taken := next((path for path in (file, key_file) if path.exists()), None):
        raise CannotRun(f"{taken} exists already, so choose another name.")
    if not file.parent.is_dir():
        raise CannotRun(f"There is no folder {file.parent}.")
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
        try:
            # The broker holds only jobs, and `migrate` makes it again.
            _run("pg_dump", "--format=custom", "--exclude-schema=pgmq", f"--file={draft.name}")
            os.fsync(draft.fileno())
            if key:
                key_file.touch(mode=0o600, exist_ok=False)
                key_file.write_text(key)
            Path(draft.name).rename(file)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    return key_file if key else None


def restore(file: Path) -> Restored:
    """Into an empty database."""
    if not file.is_file():
        raise CannotRun(f"There is no file {file}.")
    with file.open("rb") as dump:
        if dump.read(5) != b"PGDMP":
            raise CannotRun(f"{file} is not a file that `agentflow backup` wrote.")
    with _unused_database(), connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {RESTORING} ()")
        try:
            _run("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(file.resolve()))
        except CannotRun:
            if connection.introspection.table_names() == [RESTORING]:
                cursor.execute(f"DROP TABLE {RESTORING}")
            raise
        # A key that is there already may be all that opens another database.
        if (home := _home_with_key()) and _key_file(file).is_file() and not home.recall(KEY_FILE):
            home.remember(KEY_FILE, _key_file(file).read_text().strip())
        call_command("migrate", verbosity=0)
        with transaction.atomic():
            cursor.execute(f"DROP TABLE {RESTORING}")
            return Restored(pause_effects("restore"), end_access(), keys.fits())


def end_access() -> int:
    """Whatever let somebody in may have been ended since the backup. Returns how many tokens there are."""
    now = database_now()
    if apps.is_installed("django.contrib.sessions"):
        apps.get_model("sessions.Session").objects.all().delete()
    Link.objects.filter(expires_at__gt=now).update(expires_at=now)
    KnownBrowser.objects.all().delete()
    Installation.objects.update_or_create(pk=1, defaults={"restored_at": now, "timeline": current_timeline()})
    return Token.objects.update(is_suspended=True)


def _key_file(backup: Path) -> Path:
    return backup.with_name(f"{backup.name}.key")


def _home_with_key() -> Home | None:
    """None if the key is a setting, which its owner keeps."""
    return None if os.environ.get("AGENTFLOW_SECRET_KEY") else getattr(settings, "AGENTFLOW_HOME", None)


@contextmanager
def _unused_database() -> Iterator[None]:
    with ExitStack() as cleanup:
        home = getattr(settings, "AGENTFLOW_HOME", None)
        if home and not settings.AGENTFLOW_DATABASE_URL:
            cleanup.enter_context(lock_home(home))
            server = Postgres(home)
            cleanup.callback(server.stop)
            server.start()
        require_database(migrated=False)
        cleanup.enter_context(closing(connection))
        if connection.introspection.table_names():
            raise CannotRun(
                "The database is not empty, and nothing is overwritten. "
                "Restore into a new AGENTFLOW_HOME, or a new database."
            )
        yield


def _run(program: str, *arguments: str) -> None:
    """With the server's own version of the program. A password stays off the command line."""
    parameters = libpq_parameters()
    password = {"PGPASSWORD": parameters.pop("password")} if "password" in parameters else {}
    folder = find_binaries(connection.pg_version // 10_000, None)  # type: ignore[attr-defined]
    command = [str(folder / program), "--no-password", f"--dbname={make_conninfo(**parameters)}", *arguments]
    result = subprocess.run(command, env=os.environ | password, capture_output=True, text=True, check=False)
    if result.returncode:
        raise CannotRun(f"Nothing was changed. {result.stderr.strip()[:1000]}")
