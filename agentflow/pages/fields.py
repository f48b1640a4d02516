"""JSON shown as labelled fields, lists and tables."""

import json
import unicodedata
from collections.abc import Iterable
from typing import Any

from django.template.defaultfilters import filesizeformat
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from agentflow.machine.files import File

MAX_COLUMNS = 8


def visible(text: str) -> SafeString:
    """Escaped, with each character that hides or reorders text spelled out."""

    def show(character: str) -> str:
        if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp") and character not in "\n\t":
            return f'<mark class="hidden-character" title="Hidden character">U+{ord(character):04X}</mark>'
        return escape(character)

    return escape(text) if text.isprintable() else mark_safe("".join(map(show, text.replace("\r\n", "\n"))))


def label(key: str) -> SafeString:
    return visible((key[:1].upper() + key[1:]).replace("_", " "))


def render(value: Any, files_url: str) -> SafeString:
    """`files_url` is the address under which the reader may fetch the files in `value`."""

    def each(template: str, values: Iterable[Any]) -> SafeString:
        return format_html_join("", template, ((render(item, files_url),) for item in values))

    if (file := File.of(value)) and file.sha256.isascii() and file.sha256.isalnum():
        link = '<a href="{}{}/">{}</a> <span class="quiet">{}</span><code class="digest">SHA-256 {}</code>'
        return format_html(
            link, files_url, file.sha256, visible(file.name), filesizeformat(file.size), file.sha256
        )
    if value in (None, "", [], {}):
        return format_html('<span class="quiet">{}</span>', "none" if value is None else "empty")
    if isinstance(value, dict):
        pairs = ((label(key), render(item, files_url)) for key, item in value.items())
        return format_html(
            '<dl class="fields">{}</dl>', format_html_join("", "<dt>{}</dt><dd>{}</dd>", pairs)
        )
    if isinstance(value, list) and _is_table(value):
        head = format_html_join("", "<th>{}</th>", ((label(key),) for key in value[0]))
        body = format_html_join("", "<tr>{}</tr>", ((each("<td>{}</td>", row.values()),) for row in value))
        return format_html(
            '<div class="scroll"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>', head, body
        )
    if isinstance(value, list):
        return format_html('<ul class="items">{}</ul>', each("<li>{}</li>", value))
    return format_html(
        '<span class="text">{}</span>', visible(value if isinstance(value, str) else json.dumps(value))
    )


def _is_table(rows: list[Any]) -> bool:
    alike = all(isinstance(row, dict) and list(row) == list(rows[0]) and not File.of(row) for row in rows)
    return alike and 0 < len(rows[0]) <= MAX_COLUMNS
