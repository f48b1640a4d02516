from collections.abc import Mapping, Sequence
from typing import Any

from fpdf import FPDF, FontFace

INK, QUIET, BAR = (28, 32, 40), (105, 112, 125), (62, 92, 212)

Regions = Sequence[Mapping[str, Any]]


def render(quarter: int, regions: Regions, reference: str) -> bytes:
    pdf = FPDF(format=(210, 148))
    pdf.set_margin(14)
    pdf.add_page()
    total = sum(region["revenue"] for region in regions)
    _line(pdf, f"Sales report, quarter {quarter}", 20, INK, "B")
    _line(
        pdf, f"Revenue of {total:,} across {len(regions)} regions. Sample data, draft {reference}.", 10, QUIET
    )
    pdf.ln(4)
    _table(pdf, regions, total)
    pdf.ln(6)
    _bars(pdf, regions)
    return bytes(pdf.output())


def _line(pdf: FPDF, text: str, size: int, colour: tuple[int, int, int], style: str = "") -> None:
    pdf.set_font("helvetica", style, size)
    pdf.set_text_color(*colour)
    pdf.cell(text=text, h=size * 0.55, new_x="LMARGIN", new_y="NEXT")


def _table(pdf: FPDF, regions: Regions, total: int) -> None:
    pdf.set_text_color(*INK)
    pdf.set_draw_color(215)
    rows = [
        [r["region"], f"{r['orders']:,}", f"{r['revenue']:,}", f"{r['revenue'] / total:.1%}"] for r in regions
    ]
    with pdf.table(
        [["Region", "Orders", "Revenue", "Share"], *rows],
        borders_layout="HORIZONTAL_LINES",
        text_align=("LEFT", "RIGHT", "RIGHT", "RIGHT"),
        headings_style=FontFace(emphasis="BOLD", color=QUIET),
        line_height=8,
    ):
        pass


def _bars(pdf: FPDF, regions: Regions) -> None:
    pdf.set_fill_color(*BAR)
    best = max(region["revenue"] for region in regions)
    for region in regions:
        pdf.cell(22, 9, region["region"])
        pdf.rect(pdf.x, pdf.y + 1.5, (pdf.epw - 22) * region["revenue"] / best, 6, "F")
        pdf.ln()
