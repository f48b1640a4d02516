"""A run's progress in a file, for a framework that keeps none itself."""

import hashlib
import json
import os
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from pydantic_core import to_json


class RunFile:
    """An unfinished run goes on. A finished one gives its result again, if the input is the same."""

    def __init__(self, path: str | Path, thread_id: str, input: Any) -> None:
        self._path = Path(path)
        saved = json.loads(self._path.read_text()) if self._path.exists() else {"thread_id": thread_id}
        if saved["thread_id"] != thread_id:
            raise ValueError(
                f"{path} holds a run of the thread {saved['thread_id']!r}. Give each its own file."
            )
        given = hashlib.sha256(to_json(input, fallback=repr, bytes_mode="base64")).hexdigest()[:16]
        fresh = {"thread_id": thread_id, "input": given, "pause": 0, "state": None, "output": None}
        self._saved: dict[str, Any] = fresh | saved
        if self._saved["input"] != given:
            if not self.is_finished:
                raise ValueError(
                    f"{path} holds an unfinished run of another input. Finish it by giving that input again."
                )
            self._saved = fresh | {"pause": saved["pause"]}

    @property
    def state(self) -> Any:
        return self._saved["state"]

    @property
    def is_finished(self) -> bool:
        return self._saved["output"] is not None

    @property
    def output(self) -> Any:
        return self._saved["output"][0]

    def key(self, framework: str, tool_call_id: str) -> str:
        """Some models number their calls afresh in each turn, so the id alone would not do."""
        saved = self._saved
        return f"{framework} {saved['thread_id']} {saved['input']} {saved['pause']} {tool_call_id}"

    def pause(self, state: Any) -> None:
        pauses = self._saved["pause"]
        self._write(state=state, pause=pauses + 1 if isinstance(pauses, int) else 1)

    def finish(self, state: Any, output: Any) -> None:
        self._write(state=state, output=[output])

    def forget(self) -> None:
        """For a run that asked nobody, so that the one before it is not taken for the latest."""
        if self._path.exists():
            self._write(state=None, output=[None], input="")

    def _write(self, **changes: Any) -> None:
        """Whole or not at all, and for its owner's eyes alone."""
        self._saved |= changes
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=self._path.parent, delete=False) as draft:
            json.dump(self._saved, draft)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(self._path)
