"""The report as a page."""

from io import BytesIO
from xml.sax.saxutils import escape

from PIL import Image as Picture
from pydicom.dataset import Dataset
from reportlab import rl_config
from reportlab.lib import colors
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.platypus import Flowable, Image, KeepInFrame, Paragraph, SimpleDocTemplate, Table

from prostate_node.reporting import wording
from prostate_node.reporting.names import Record
from prostate_node.reporting.picture import MAX_ROWS

rl_config.useA85 = False  # Spelling the picture out in ASCII would take most of the time.

MARGIN = 16 * mm
WIDTH = A4[0] - 2 * MARGIN - 12
PICTURE_HEIGHT = 135 * mm
COLUMN_SHARES = (0.08, 0.08, 0.12, 0.33, 0.18, 0.08, 0.13)

BODY = ParagraphStyle("body", fontName="Helvetica", fontSize=9.5, leading=13, spaceAfter=4)
TITLE = ParagraphStyle("title", BODY, fontName="Helvetica-Bold", fontSize=17, leading=22)
NOTICE = ParagraphStyle("notice", BODY, textColor=colors.firebrick, spaceAfter=8)
HEADING = ParagraphStyle("heading", TITLE, fontSize=11.5, leading=15, spaceBefore=8)
SMALL = ParagraphStyle("small", BODY, fontSize=8, leading=10.5, textColor=colors.dimgrey)


def make_pdf(record: Record, picture: Picture.Image, header: Dataset | None) -> bytes:
    story: list[Flowable] = [
        _text("Prostate MR analysis", TITLE),
        _text(wording.RESEARCH_USE, NOTICE),
        *([_text(_identity(header))] if header else []),
        _text(wording.summary(record), HEADING),
        _text(wording.gland_line(record)),
        *map(_text, filter(None, [wording.patient_score_line(record)])),
        *_lesion_table(record),
        _image(picture),
        *([_text("Warnings", HEADING)] if record["warnings"] else []),
        *map(_text, record["warnings"]),
        _text("Method", HEADING),
        _text(wording.method(record), SMALL),
    ]
    page = BytesIO()
    margins = dict.fromkeys(("leftMargin", "rightMargin", "topMargin", "bottomMargin"), MARGIN)
    document = SimpleDocTemplate(page, pagesize=A4, title="Prostate MR analysis", **margins)
    document.build([KeepInFrame(0, 0, story, mode="shrink")])
    return page.getvalue()


def _text(text: str, style: ParagraphStyle = BODY) -> Paragraph:
    return Paragraph(escape(text), style)


def _identity(header: Dataset) -> str:
    fields = {
        "Patient": str(header.PatientName).split("=")[0].replace("^", " ").strip(),
        "ID": header.PatientID,
        "Accession": header.AccessionNumber,
        "Study date": header.StudyDate,
    }
    return "  ·  ".join(f"{name}: {_printable(str(text))}" for name, text in fields.items() if text)


def _printable(text: str) -> str:
    """The page's font has Western letters only, and half a name is worse than none."""
    return (
        text if text.encode("cp1252", "ignore").decode("cp1252") == text else "(see DICOM header)"
    )


def _lesion_table(record: Record) -> list[Flowable]:
    if not record["lesions"]:
        return []
    rows = [wording.LESION_COLUMNS, *map(wording.lesion_row, record["lesions"][:MAX_ROWS])]
    table = Table(
        [[_text(cell, BODY if row else SMALL) for cell in cells] for row, cells in enumerate(rows)],
        colWidths=[share * WIDTH for share in COLUMN_SHARES],
        style=[
            ("LINEBELOW", (0, 0), (-1, -1), 0.4, colors.lightgrey),
            ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ],
        spaceAfter=8,
    )
    others = len(record["lesions"]) - MAX_ROWS
    return [
        table,
        *(
            [_text(f"{others} more with lower scores are in the segmentation.")]
            if others > 0
            else []
        ),
    ]


def _image(picture: Picture.Image) -> Image:
    encoded = BytesIO()
    picture.save(encoded, "JPEG", quality=92, subsampling=0)
    return Image(encoded, WIDTH, PICTURE_HEIGHT, kind="proportional")
