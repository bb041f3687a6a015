"""The report as one page, in the order of a PI-RADS report."""

from collections.abc import Iterator
from io import BytesIO
from threading import Lock
from xml.sax.saxutils import escape

import pypdfium2
from PIL import Image as Picture
from pydicom.dataset import Dataset
from reportlab import rl_config
from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.platypus import Flowable, Image, KeepInFrame, Paragraph, SimpleDocTemplate, Table

from prostate_node.reporting import wording
from prostate_node.reporting.diagram import SectorDiagram
from prostate_node.reporting.identity import identity_markup
from prostate_node.reporting.names import Record
from prostate_node.reporting.views import Views

rl_config.useA85 = False  # Spelling the pictures out in ASCII would take most of the time.

MARGIN = 12 * mm
WIDTH = A4[0] - 2 * MARGIN - 12
# The side of a key image, by the number of rows.
KEY_IMAGE = {2: 36 * mm, 3: 32 * mm, 4: 28 * mm}
PAGE_DPI = 130
_PDFIUM = Lock()  # It is not safe in two threads at once.

BODY = ParagraphStyle("body", fontName="Helvetica", fontSize=9.5, leading=12.5, spaceAfter=2)
TITLE = ParagraphStyle("title", BODY, fontName="Helvetica-Bold", fontSize=16, leading=20)
NOTICE = ParagraphStyle("notice", BODY, textColor=colors.firebrick)
HEADING = ParagraphStyle("heading", TITLE, fontSize=11, leading=14, spaceBefore=7)
CELL = ParagraphStyle("cell", BODY, fontSize=8.5, leading=11, spaceAfter=0)
BULLET = ParagraphStyle("bullet", CELL, leftIndent=10)
SMALL = ParagraphStyle("small", BODY, fontSize=7.5, leading=9.5, textColor=colors.dimgrey)
SUMMARY = ParagraphStyle(
    "summary",
    HEADING,
    backColor=colors.HexColor("#edf1f6"),
    borderPadding=(5, 6, 6),
    leftIndent=6,
    rightIndent=6,
    spaceBefore=11,
    spaceAfter=10,
)
ALERT = ParagraphStyle("alert", SUMMARY, backColor=colors.HexColor("#ffe2b8"))


def make_pdf(record: Record, views: Views, header: Dataset | None) -> bytes:
    page = BytesIO()
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), MARGIN)
    document = SimpleDocTemplate(page, pagesize=A4, title=wording.TITLE, invariant=True, **margins)
    document.build([KeepInFrame(0, 0, [*_story(record, views, header)], mode="shrink")])
    return page.getvalue()


def as_picture(pdf: bytes) -> Picture.Image:
    with _PDFIUM, pypdfium2.PdfDocument(pdf) as document:
        picture: Picture.Image = document[0].render(PAGE_DPI / 72).to_pil().convert("RGB")
    return picture


def _story(record: Record, views: Views, header: Dataset | None) -> Iterator[Flowable]:
    lesions = record["lesions"][: wording.LESIONS_IN_FULL]
    yield _text(wording.TITLE, TITLE)
    yield _text(wording.RESEARCH_USE, NOTICE)
    if header:
        yield Paragraph(identity_markup(header), BODY)
    yield _text(wording.revision_line(record), SMALL)
    yield _text(wording.summary(record), SUMMARY if record["outcome"] == "complete" else ALERT)
    yield from map(_text, filter(None, [wording.patient_score_line(record)]))

    yield _text("Gland", HEADING)
    yield from map(_text, filter(None, [wording.gland_line(record), wording.psa_line(record)]))
    if lesions:
        yield _text("Lesions", HEADING)
        yield from _lesions(record, lesions, views)
        yield _text("Sectors, approximate", HEADING)
        yield SectorDiagram(lesions, WIDTH)
    else:
        yield _image(views.row(views.widest), WIDTH)

    if record["warnings"]:
        yield _text("Quality warnings", HEADING)
        yield from (Paragraph(escape(line), BULLET, bulletText="•") for line in record["warnings"])
    yield _text("Method", HEADING)
    yield _text(wording.method(record), SMALL)


def _text(text: str, style: ParagraphStyle = BODY) -> Paragraph:
    return Paragraph(escape(text), style)


def _lesions(record: Record, lesions: list[Record], views: Views) -> list[Flowable]:
    """A lone lesion has room for large pictures."""
    if len(lesions) > 1:
        return [_lesion_table(record, lesions, views)]
    picture = views.row(lesions[0]["longest_axial"]["t2_slice"])
    return [_about(record, lesions[0], BODY), _image(picture, WIDTH)]


def _about(record: Record, lesion: Record, style: ParagraphStyle) -> Paragraph:
    title, *lines = map(escape, wording.lesion_lines(record, lesion))
    return Paragraph("<br/>".join([f"<b>{title}</b>", *lines]), style)


def _lesion_table(record: Record, lesions: list[Record], views: Views) -> Table:
    side, rows = KEY_IMAGE[len(lesions)], []
    for lesion in lesions:
        panels = views.key_images(lesion["longest_axial"]["t2_slice"], lesion["number"])
        rows.append(
            [_about(record, lesion, CELL), *(_image(panel, side - 2) for panel in panels.values())]
        )
    titles = [
        _text(title, SMALL)
        for title in ("Key images show the patient's right on the left.", *panels)
    ]
    return Table(
        [titles, *rows],
        colWidths=[WIDTH - 3 * side, *[side] * 3],
        hAlign="LEFT",
        style=[
            ("LINEBELOW", (0, 0), (-1, -1), 0.4, colors.lightgrey),
            ("VALIGN", (0, 0), (-1, -1), "TOP"),
            ("LEFTPADDING", (0, 0), (-1, -1), 0),
            ("RIGHTPADDING", (1, 0), (-1, -1), 0),
        ],
    )


def _image(picture: Picture.Image, width: float) -> Image:
    encoded = BytesIO()
    picture.save(encoded, "JPEG", quality=92, subsampling=0)
    return Image(encoded, width, width * picture.height / picture.width)
