from typing import Any

from django.db import migrations


def end_edits(apps: Any, _: Any) -> None:
    """An outside request that is still open can no longer be edited unless its caller said so."""
    requests = apps.get_model("agentflow_approvals", "ApprovalRequest").objects
    for request in requests.filter(
        status="open", commission__isnull=False, commission__editable__isnull=True
    ):
        if request.stored_policy.pop("editable", None):
            request.save(update_fields=["stored_policy"])


class Migration(migrations.Migration):
    dependencies = [("agentflow_approvals", "0002_safe_defaults")]

    operations = [migrations.RunPython(end_edits, migrations.RunPython.noop)]
