from django import template

from approvals.audience import waiting_count

register = template.Library()
register.filter(waiting_count)
