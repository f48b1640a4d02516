from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"
    label = "agentflow_approvals"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from agentflow.accounts import outbox
        from agentflow.engine import duties, gates
        from agentflow.records.models import Grant
        from approvals import letters, timers
        from approvals.requests import RequestGates, by_id

        gates.register(RequestGates())
        Grant.subject_of_request = lambda approval_id: by_id(approval_id).subject
        duties.registered.update({timers.fire: timers.FIRE_SECONDS, timers.review: timers.REVIEW_SECONDS})
        outbox.composers.update(letters.COMPOSERS)
