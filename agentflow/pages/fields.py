"""JSON shown as labelled fields, lists and tables."""

import json
from collections.abc import Iterable
from typing import Any

from django.template.defaultfilters import filesizeformat
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _

from agentflow.machine.data.files import File
from agentflow.machine.data.secrets import mask
from agentflow.machine.data.text import spell_out

MAX_COLUMNS = 8


def visible(text: str) -> SafeString:
    """Escaped, with each character that hides or reorders text spelled out."""
    title = escape(_("Hidden character"))
    mark = f'<mark class="hidden-character" title="{title}">{{}}</mark>'
    return mark_safe(spell_out(escape(text), keep="\n\t", mark=mark.format))


def label(key: str) -> SafeString:
    return visible((key[:1].upper() + key[1:]).replace("_", " "))


def render(value: Any, files_url: str = "") -> SafeString:
    """`files_url` is the address under which the reader may fetch the files in `value`, if there is one."""

    def each(template: str, values: Iterable[Any]) -> SafeString:
        return format_html_join("", template, ((render(item, files_url),) for item in values))

    if (file := File.of(value)) and file.sha256.isascii() and file.sha256.isalnum():
        name = visible(file.name)
        return format_html(
            '{} <span class="quiet">{}</span><code class="digest">SHA-256 {}</code>',
            format_html('<a href="{}{}/">{}</a>', files_url, file.sha256, name) if files_url else name,
            filesizeformat(file.size),
            file.sha256,
        )
    if value in (None, "", [], {}):
        return format_html('<span class="quiet">{}</span>', _("none") if value is None else _("empty"))
    if isinstance(value, bool):
        return escape(_("Yes") if value else _("No"))
    if isinstance(value, dict):
        pairs = ((label(key), render(item, files_url)) for key, item in value.items())
        return format_html(
            '<dl class="fields">{}</dl>', format_html_join("", "<dt>{}</dt><dd>{}</dd>", pairs)
        )
    if isinstance(value, list) and _is_table(value):
        head = format_html_join("", "<th>{}</th>", ((label(key),) for key in value[0]))
        body = format_html_join("", "<tr>{}</tr>", ((each("<td>{}</td>", row.values()),) for row in value))
        return format_html(
            '<div class="scroll" tabindex="0"><table><tr>{}</tr>{}</table></div>',
            head,
            body,
        )
    if isinstance(value, list):
        return format_html('<ul class="items">{}</ul>', each("<li>{}</li>", value))
    return format_html(
        '<span class="text">{}</span>', visible(mask(value) if isinstance(value, str) else json.dumps(value))
    )


def _is_table(rows: list[Any]) -> bool:
    alike = all(isinstance(row, dict) and list(row) == list(rows[0]) and not File.of(row) for row in rows)
    return alike and 0 < len(rows[0]) <= MAX_COLUMNS
