"""Draws one page of a PDF or an image as a PNG. A small file can take hours, so this is a process of its own.

It reads the file on standard input. It writes a line with the number of pages or frames, and then the PNG.
"""

import io
import os
import resource
import sys

CPU_SECONDS = 4
MEMORY_BYTES = 1 << 30
PIXELS = 1600
# Decoding takes four bytes for each.
MAX_IMAGE_PIXELS = 50_000_000
IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


def main(kind: str, number: int) -> None:
    os.nice(10)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    content = sys.stdin.buffer.read()
    if kind == "application/pdf":
        import pypdfium2

        document = pypdfium2.PdfDocument(content)
        count, page = len(document), document[number - 1]
        picture = page.render(scale=PIXELS / max(page.get_size())).to_pil()
    else:
        from PIL import Image, ImageOps

        image = Image.open(io.BytesIO(content), formats=IMAGE_FORMATS)
        if image.width * image.height > MAX_IMAGE_PIXELS:
            sys.exit(1)
        count = 1 + getattr(image, "is_animated", False)
        image.thumbnail((PIXELS, PIXELS))
        picture = ImageOps.exif_transpose(image).convert("RGBA")
    png = io.BytesIO()
    picture.save(png, "PNG", compress_level=1)
    sys.stdout.buffer.write(b"%d\n%b" % (count, png.getvalue()))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
