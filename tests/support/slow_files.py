"""Small files that are hard to draw."""

import io
import zlib

from PIL import Image


def slow_pdf(fills):
    """One page, painted over and over with a colour that lets the last one show through."""
    stream = zlib.compress(b"/G gs " + b"1 0 0 rg 0 0 m 600 1 l 599 800 l 1 799 l f " * fills)
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R"
        b"/Resources<</ExtGState<</G<</ca 0.5>>>>>>>>endobj\n"
        b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream endobj\ntrailer<</Root 1 0 R>>"
    ) % (len(stream), stream)


def broken_png():
    Image.effect_noise((400, 400), 100).save(saved := io.BytesIO(), "PNG")
    before, _, after = saved.getvalue().rpartition(b"IDAT")
    return before + b"\0\1\2\3" + after
