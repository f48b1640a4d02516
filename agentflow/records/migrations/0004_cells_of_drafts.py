"""A cell of `with` or `set` that was typed in the editor was YAML. It is now CEL, so stored ones are read first."""

from contextlib import suppress
from typing import Any

import yaml
from django.db import migrations


def read_cells(apps: Any, _: Any) -> None:
    for draft in apps.get_model("agentflow", "Draft").objects.all():
        children = [state.get("children") or {} for state in draft.document.get("states", {}).values()]
        for holder in (*draft.document["transitions"], *children):
            for key in ("with", "set"):
                with suppress(yaml.YAMLError, RecursionError):
                    read = isinstance(holder.get(key), str) and yaml.load(holder[key], yaml.BaseLoader)
                    if isinstance(read, dict) and all(isinstance(value, str) for value in read.values()):
                        holder[key] = read
        draft.save(update_fields=["document"])


class Migration(migrations.Migration):
    dependencies = [("agentflow", "0003_fill_safe_defaults")]
    operations = [migrations.RunPython(read_cells)]
