from django import template

from agentflow.accounts.roles import User
from approvals.audience import waiting_for

register = template.Library()


@register.filter
def waiting_count(user: User) -> int:
    return waiting_for(user).count()
