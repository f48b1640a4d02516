from typing import Any

from django.contrib.auth import get_user_model
from django.db import migrations

LEFT_STANDING = (
    "Its task was compensated, but it has no undo, so it still stands. Undo it by hand, or accept it."
)


def fill(apps: Any, _: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model("agentflow", name).objects

    rows("Task").filter(pk__in=rows("Secret").values("task")).update(has_secrets=True)
    for workflow in rows("Workflow").exclude(current=None):
        states = workflow.current.definition["table"]["states"].values()
        workflow.child_workflows = sorted(
            {each["children"]["workflow"] for each in states if each["children"]}
        )
        workflow.save(update_fields=["child_workflows"])
    if worker := rows("Worker").exclude(key_mark="").order_by("seen_at").last():
        rows("Installation").create(pk=1, key_mark=worker.key_mark)
    rows("Effect").filter(choice="leave", flag="", task__pruned_at=None).update(flag=LEFT_STANDING)
    _give_namespaces(rows("StoreItem"), rows("StoreNamespace"))


def _give_namespaces(items: Any, namespaces: Any) -> None:
    """Who made a namespace was not recorded. An agent keeps those in which it wrote every value."""
    writers: dict[str, set[str]] = {}
    for namespace, writer in items.values_list("namespace", "updated_by").distinct():
        writers.setdefault(namespace, set()).add(writer)
    users = namespaces.model.agents.field.related_model._default_manager
    for namespace, [writer, *others] in writers.items():
        agents = users.filter(groups__name="agentflow:agent", **{get_user_model().USERNAME_FIELD: writer})
        if not others and (agent := agents.first()):
            namespaces.create(name=namespace).agents.add(agent)


class Migration(migrations.Migration):
    dependencies = [("agentflow", "0002_safe_defaults")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
