from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "agentflow.accounts"
    label = "agentflow_accounts"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from agentflow import outbox
        from agentflow.accounts import mail, passwords
        from agentflow.records.models.message import MAIL

        outbox.channels[MAIL] = mail.MailChannel()
        mail.composers[passwords.MAIL_KIND] = passwords.compose
