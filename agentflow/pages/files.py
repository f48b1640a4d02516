"""Showing a task's files without letting one run in our origin."""

import io
import threading
from dataclasses import dataclass

import pypdfium2
from django.http import HttpResponse
from django.utils.http import content_disposition_header

from agentflow.machine.errors import NotFound, Refused
from agentflow.machine.files import File, files_in
from agentflow.machine.values import Data

PREVIEW_PAGES = 10
PREVIEW_PIXELS = 1600

# PDFium is not thread-safe.
_pdfium = threading.Lock()


@dataclass(frozen=True)
class Preview:
    """A PDF is shown as pictures of its pages, which need no plug-in and work on a phone."""

    file: File
    page_count: int

    @property
    def pages(self) -> range:
        return range(1, min(self.page_count, PREVIEW_PAGES) + 1)


def previews(data: Data) -> list[Preview]:
    pdfs = dict.fromkeys(file for file in files_in(data) if file.content_type == "application/pdf")
    return [Preview(file, _page_count(file)) for file in pdfs]


def serve(data: Data, sha256: str, page: int | None = None) -> HttpResponse:
    """The file, or a picture of one page, provided that `data` refers to it."""
    file = next((file for file in files_in(data) if file.sha256 == sha256), None)
    if file is None:
        raise NotFound("There is no such file here.")
    if page is None:
        response = HttpResponse(file.read(), content_type="application/octet-stream")
        name = "".join(filter(str.isprintable, file.name))
        response["Content-Disposition"] = content_disposition_header(True, name) or "attachment"
    else:
        response = HttpResponse(_picture(file, page), content_type="image/png")
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    response["Cache-Control"] = "private, max-age=3600"
    return response


def _page_count(file: File) -> int:
    try:
        content = file.read()
        with _pdfium, pypdfium2.PdfDocument(content) as document:
            return len(document)
    except (Refused, pypdfium2.PdfiumError):
        return 0


def _picture(file: File, number: int) -> bytes:
    if number not in Preview(file, _page_count(file)).pages:
        raise NotFound(f"There is no picture of page {number}.")
    content, png = file.read(), io.BytesIO()
    with _pdfium, pypdfium2.PdfDocument(content) as document:
        page = document[number - 1]
        bitmap = page.render(scale=PREVIEW_PIXELS / max(page.get_size()))
        bitmap.to_pil().save(png, "PNG", compress_level=1)
        bitmap.close()
    return png.getvalue()
