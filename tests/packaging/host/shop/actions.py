from django.db.models import F

from agentflow import action
from shop.models import Member


@action(emits="refunded", effect="database", needs_approval=True)
def refund(step, euros: int):
    Member.objects.filter(address="bot@example.com").update(euros=F("euros") + euros)
    return {"balance": Member.objects.get(address="bot@example.com").euros}
