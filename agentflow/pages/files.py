"""Showing a task's files without letting one run in our origin.

A browser never gets a file's own bytes except as a download. PDFs and images are drawn here and sent as
PNG, which also needs no plug-in on a phone, and text goes into the page escaped.
"""

import io
import threading
from dataclasses import dataclass
from itertools import islice

import pypdfium2
from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext as _
from PIL import Image, ImageOps

from agentflow.machine.errors import NotFound, Refused
from agentflow.machine.files import File, files_in
from agentflow.machine.values import Data

PREVIEW_FILES = 10
PREVIEW_PAGES = 10
PREVIEW_PIXELS = 1600
PREVIEW_CHARACTERS = 20_000
# Decoding takes four bytes for each.
MAX_IMAGE_PIXELS = 50_000_000

_PDF = "application/pdf"
_IMAGES = {f"image/{name.lower()}": name for name in ("PNG", "JPEG", "GIF", "WEBP")}
_TEXTS = ("text/", "application/json", "application/xml", "application/yaml", "image/svg+xml")
_UNREADABLE = (Refused, pypdfium2.PdfiumError, OSError, ValueError, Image.DecompressionBombError)

# PDFium is not thread-safe.
_pdfium = threading.Lock()


@dataclass(frozen=True)
class Preview:
    """With neither pages nor text, the file cannot be shown."""

    file: File
    page_count: int = 0
    text: str = ""
    is_partial: bool = False

    @property
    def pages(self) -> range:
        return range(1, min(self.page_count, PREVIEW_PAGES) + 1)


def previews(data: Data) -> list[Preview]:
    return [_preview(file) for file in islice(dict.fromkeys(files_in(data)), PREVIEW_FILES)]


def serve(data: Data, sha256: str, page: int | None = None) -> HttpResponse:
    """The file, or a picture of one page, provided that `data` refers to it."""
    file = next((file for file in files_in(data) if file.sha256 == sha256), None)
    if file is None or (page is not None and page not in _preview(file).pages):
        raise NotFound(_("There is no such file here."))
    if page is None:
        response = HttpResponse(file.read(), content_type="application/octet-stream")
        name = "".join(filter(str.isprintable, file.name))
        response["Content-Disposition"] = content_disposition_header(True, name) or "attachment"
    else:
        response = HttpResponse(_picture(file, page), content_type="image/png")
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    response["Cache-Control"] = "private, max-age=3600"
    return response


def _preview(file: File) -> Preview:
    try:
        if file.content_type == _PDF:
            content = file.read()
            with _pdfium, pypdfium2.PdfDocument(content) as document:
                return Preview(file, len(document), is_partial=len(document) > PREVIEW_PAGES)
        if file.content_type in _IMAGES:
            with _image(file) as image:
                fits = image.width * image.height <= MAX_IMAGE_PIXELS
                return Preview(file, int(fits), is_partial=getattr(image, "is_animated", False))
        if file.content_type.startswith(_TEXTS):
            text = file.read().decode("utf-8-sig")
            return Preview(file, text=text[:PREVIEW_CHARACTERS], is_partial=len(text) > PREVIEW_CHARACTERS)
    except _UNREADABLE:
        pass
    return Preview(file)


def _image(file: File) -> Image.Image:
    return Image.open(io.BytesIO(file.read()), formats=list(_IMAGES.values()))


def _picture(file: File, number: int) -> bytes:
    png = io.BytesIO()
    try:
        picture = _pdf_page(file.read(), number) if file.content_type == _PDF else _upright(_image(file))
        picture.save(png, "PNG", compress_level=1)
    except _UNREADABLE:
        raise NotFound(_("This file cannot be shown here. Download it before you decide.")) from None
    return png.getvalue()


def _pdf_page(content: bytes, number: int) -> Image.Image:
    with _pdfium, pypdfium2.PdfDocument(content) as document:
        page = document[number - 1]
        bitmap = page.render(scale=PREVIEW_PIXELS / max(page.get_size()))
        picture: Image.Image = bitmap.to_pil().copy()
        bitmap.close()
    return picture


def _upright(image: Image.Image) -> Image.Image:
    image.thumbnail((PREVIEW_PIXELS, PREVIEW_PIXELS))
    return ImageOps.exif_transpose(image).convert("RGBA")
