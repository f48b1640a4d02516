"""What a Django project puts in INSTALLED_APPS, besides Django's own apps."""

APPS = [
    "agentflow.ops",
    "agentflow.console",
    "approvals",
    "agentflow.accounts",
    "agentflow.pages",
    "agentflow.engine",
    "agentflow.records",
    "django_htmx",
    "ninja",
    "pgtrigger",
    "template_partials",
]
