"""A file, as the context and an action's parameters hold it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self


@dataclass(frozen=True)
class File:
    """A reference to immutable content. Approving the reference approves exactly those bytes."""

    name: str
    sha256: str
    size: int = 0
    content_type: str = "application/octet-stream"

    # Set by the app that stores the content.
    reader: ClassVar[Callable[[str], bytes]]

    def read(self) -> bytes:
        return File.reader(self.sha256)

    @classmethod
    def of(cls, value: Any) -> Self | None:
        """The file that a JSON value refers to, if that is all the value is."""
        shape = {"name": str, "sha256": str, "size": int, "content_type": str}
        if not isinstance(value, dict) or not {"name", "sha256"} <= value.keys():
            return None
        return cls(**value) if all(type(item) is shape.get(key) for key, item in value.items()) else None


def files_in(value: Any) -> Iterator[File]:
    if file := File.of(value):
        yield file
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from files_in(item)
