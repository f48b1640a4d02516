"""Immutable files, addressed by their SHA-256."""

import hashlib

from agentflow.machine.data.files import File, describe
from agentflow.machine.errors import Invalid, NotFound
from agentflow.records.models import FileSave, StoredFile
from agentflow.records.short_queries import query


def save_file(name: str, content: bytes | str) -> File:
    file, data = describe(name, content)

    def store() -> None:
        # First, so that it waits for a prune that is deleting this very content.
        FileSave.objects.bulk_create(
            [FileSave(file.sha256)], update_conflicts=True, unique_fields=["sha256"], update_fields=["at"]
        )
        StoredFile.objects.bulk_create([StoredFile(file.sha256, data)], ignore_conflicts=True)

    query(store)
    return file


def read_file(sha256: str) -> bytes:
    stored = query(StoredFile.objects.filter(pk=sha256).first) if sha256.isalnum() else None
    if stored is None:
        raise NotFound(f"No file has the SHA-256 {sha256!r}.")
    content = bytes(stored.content)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise Invalid(f"The stored file {sha256} has been altered.")
    return content
