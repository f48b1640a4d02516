import json
from datetime import datetime
from typing import Any

from django import template
from django.conf import settings
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.timesince import timesince

from agentflow.accounts import access
from agentflow.accounts.roles import User
from agentflow.pages import fields

register = template.Library()
register.filter("fields", fields.render)


@register.filter
def visible(text: object) -> SafeString:
    return fields.visible(str(text))


@register.filter
def raw_json(value: Any) -> SafeString:
    return fields.visible(json.dumps(value, indent=2, ensure_ascii=False))


@register.filter
def when(moment: datetime) -> SafeString:
    """Relative, with the exact time on hover."""
    now = timezone.now()
    # A little is added, or a deadline set three days ahead would at once read "in 2 days".
    span = timesince(now, now + abs(moment - now) * 1.01, depth=1)
    if abs(now - moment).total_seconds() < 60:
        words = "just now" if moment <= now else "in under a minute"
    else:
        words = f"{span} ago" if moment < now else f"in {span}"
    exact = f"{timezone.localtime(moment):%Y-%m-%d %H:%M:%S %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, words)


@register.filter
def badge(row: Any) -> SafeString:
    """A status as a word and a shape, never colour alone."""
    return format_html('<span class="status is-{}">{}</span>', row.status, row.get_status_display())


@register.filter
def may(user: User, right: str) -> bool:
    return access.may(user, access.Right[right.upper()])


@register.simple_tag
def is_demo() -> bool:
    home = getattr(settings, "AGENTFLOW_HOME", None)
    return bool(home and home.is_demo)
