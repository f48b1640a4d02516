import shutil
import tempfile
from pathlib import Path

import pytest

from agentflow.home import Home
from agentflow.ops import binaries
from agentflow.ops.command import CannotRun
from agentflow.ops.postgres import Postgres
from tests.support import needs


@pytest.fixture
def bare_machine(monkeypatch):
    cache = Path(tempfile.mkdtemp())
    cache.chmod(0o755)
    monkeypatch.delenv("AGENTFLOW_POSTGRES_BIN", raising=False)
    monkeypatch.setattr(binaries, "USUAL_PLACES", ())
    monkeypatch.setattr(binaries.shutil, "which", lambda name: None)
    monkeypatch.setattr(binaries, "_cache", lambda: cache)
    yield cache
    shutil.rmtree(cache)


def test_when_postgresql_cannot_be_fetched_one_sentence_says_what_to_do(bare_machine, monkeypatch):
    monkeypatch.setattr(binaries, "CHANNEL", (bare_machine / "no-channel").as_uri())
    with pytest.raises(
        CannotRun,
        match=r"^PostgreSQL 14 or newer is not installed and could not be fetched \(.+\), so install it or set AGENTFLOW_DATABASE_URL\.$",
    ):
        binaries.find_binaries(None, None)


def test_existing_data_gets_the_binaries_of_its_own_version(bare_machine):
    for major in (15, 16):
        folder = bare_machine / f"postgresql-{major}/bin"
        folder.mkdir(parents=True)
        (folder / "initdb").write_text(f"#!/bin/sh\necho 'initdb (PostgreSQL) {major}.1'")
        (folder / "initdb").chmod(0o755)
        (folder / "postgres").touch()
        (folder.parent / "complete").touch()
    assert [binaries.find_binaries(major, None).parent.name for major in (15, None)] == [
        "postgresql-15",
        "postgresql-16",
    ]


def test_postgresql_is_fetched_once_and_runs(bare_machine, monkeypatch, tmp_path):
    needs.network("PostgreSQL from conda-forge")
    server = Postgres(Home(tmp_path))
    try:
        server.start()
    finally:
        server.stop()
    monkeypatch.setattr(binaries, "_fetch", None)
    assert Postgres(Home(tmp_path)).binaries == bare_machine / "postgresql-17/bin"
    assert Home(tmp_path).recall("postgres/PG_VERSION") == "17\n"
