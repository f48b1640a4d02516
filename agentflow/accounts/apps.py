from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "agentflow.accounts"
    label = "agentflow_accounts"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from agentflow.accounts import outbox, passwords
        from agentflow.engine import duties

        duties.registered[outbox.deliver] = outbox.EVERY_SECONDS
        outbox.composers[passwords.MAIL_KIND] = passwords.compose
