from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "agentflow.accounts"
    label = "agentflow_accounts"
    default_auto_field = "django.db.models.BigAutoField"
