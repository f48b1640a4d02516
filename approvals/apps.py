from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"
    label = "agentflow_approvals"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from agentflow.accounts import mail
        from agentflow.engine.extending import gates, periodic
        from agentflow.records import vouched
        from agentflow.records.models import Grant
        from approvals import codes, emails, timers
        from approvals.requests import RequestGates, subjects
        from approvals.vouched import compare

        vouched.comparisons.append(compare)
        gates.register(RequestGates())
        Grant.subjects_of_requests = subjects
        periodic.registered.update({timers.fire: timers.FIRE_SECONDS, timers.review: timers.REVIEW_SECONDS})
        mail.composers.update(emails.COMPOSERS | {codes.MAIL_KIND: codes.compose})
