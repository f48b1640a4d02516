"""JSON shown as labelled fields, lists and tables."""

import json
from collections import Counter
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


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """For each dotted path, its last key. Where two share that, what they are in is added."""
    parts = {path: path.split(".") for path in paths}
    lasts = Counter(keys[-1] for keys in parts.values())
    return {
        path: f"{keys[-1]} ({', '.join(keys[:-1])})" if lasts[keys[-1]] > 1 and keys[:-1] else keys[-1]
        for path, keys in parts.items()
    }


def render(value: Any, files_url: str = "", shows_hashes: bool = False) -> SafeString:
    """`files_url` is the address under which the reader may fetch the files in `value`, if there is one."""

    def each(template: str, values: Iterable[Any]) -> SafeString:
        return format_html_join("", template, ((render(item, files_url, shows_hashes),) for item in values))

    if (file := File.of(value)) and file.sha256.isascii() and file.sha256.isalnum():
        name = visible(file.name)
        link = format_html('<a href="{}{}/">{}</a>', files_url, file.sha256, name) if files_url else name
        shown = format_html('{} <span class="quiet">{}</span>', link, filesizeformat(file.size))
        return (
            shown + format_html('<code class="digest">SHA-256 {}</code>', file.sha256)
            if shows_hashes
            else shown
        )
    if value in (None, "", [], {}):
        return format_html('<span class="quiet">{}</span>', _("none") if value is None else _("empty"))
    if isinstance(value, bool):
        return escape(_("Yes") if value else _("No"))
    if isinstance(value, dict):
        pairs = ((label(key), render(item, files_url, shows_hashes)) for key, item in value.items())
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
