"""Finding PostgreSQL's programs on this machine, or fetching them once."""

import asyncio
import fcntl
import os
import pwd
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from agentflow.ops.command import CannotRun, cause_of

OLDEST, FETCHED = 14, 17
CHANNEL = "conda-forge"
FETCH_SECONDS = 600

# Where packages put the server, which is seldom on PATH.
USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/local/pgsql/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


def server_account(data: Path) -> pwd.struct_passwd | None:
    """Whom root runs PostgreSQL as, since it refuses to run as root. None for anybody else."""
    if os.geteuid() != 0:
        return None
    if data.exists() and (owner := data.stat().st_uid):
        return pwd.getpwuid(owner)
    accounts = {account.pw_name: account for account in pwd.getpwall()}
    return accounts.get("postgres") or pwd.getpwnam("nobody")


def as_account(account: pwd.struct_passwd | None) -> dict[str, Any]:
    """Options for `subprocess`. Nothing of the caller's environment, such as PGPORT, reaches the server."""
    identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []} if account else {}
    return identity | {"cwd": "/", "env": {"PATH": os.defpath}, "stdin": subprocess.DEVNULL}


def find_binaries(major: int | None, account: pwd.struct_passwd | None) -> Path:
    """The folder of the newest usable server, or of version `major` if data already exists."""
    wanted = f"PostgreSQL {major or f'{OLDEST} or newer'}"
    named = os.environ.get("AGENTFLOW_POSTGRES_BIN")
    found = {
        _version(folder, account): folder for folder in ([Path(named).resolve()] if named else _candidates())
    }
    if usable := [version for version in found if (version == major if major else version >= OLDEST)]:
        return found[max(usable)]
    if named:
        raise CannotRun(f"AGENTFLOW_POSTGRES_BIN names {named}, which holds no {wanted} that can be run.")
    prefix = _cache() / f"postgresql-{major or FETCHED}"
    try:
        _fetch(major or FETCHED, prefix)
        if not _version(prefix / "bin", account):
            raise OSError(f"the copy in {prefix} does not run")
    except Exception as error:
        raise CannotRun(
            f"{wanted} is not installed and could not be fetched ({cause_of(error)}), "
            "so install it or set AGENTFLOW_DATABASE_URL."
        ) from None
    return prefix / "bin"


def _candidates() -> Iterator[Path]:
    for pattern in USUAL_PLACES:
        yield from Path("/").glob(pattern)
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    yield from (marker.parent / "bin" for marker in _cache().glob("postgresql-*/complete"))


def _version(folder: Path, account: pwd.struct_passwd | None) -> int:
    """0 unless `account` can run the server in this folder."""
    try:
        command = [str(folder / "initdb"), "--version"]
        printed = subprocess.run(command, capture_output=True, text=True, check=False, **as_account(account))
    except OSError:
        return 0
    number = re.search(r"\(PostgreSQL\) (\d+)", printed.stdout)
    return int(number[1]) if number and (folder / "postgres").exists() else 0


def _cache() -> Path:
    # Root's own cache is closed to the account that the server runs as.
    return Path("/var/cache/agentflow" if os.geteuid() == 0 else platformdirs.user_cache_dir("agentflow"))


def _fetch(major: int, prefix: Path) -> None:
    import rattler

    async def install() -> None:
        machine = rattler.VirtualPackage.detect()
        packages = await rattler.solve([CHANNEL], [f"postgresql {major}.*"], virtual_packages=machine)
        print(f"Fetching PostgreSQL {major} into {prefix}, once.", file=sys.stderr)
        await rattler.install(packages, prefix, cache_dir=prefix.parent / "packages", show_progress=False)

    private = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            asyncio.run(asyncio.wait_for(install(), FETCH_SECONDS))
            (prefix / "complete").touch()
    finally:
        os.umask(private)
