"""The line that says whose page it is. A name is printed right, or not at all."""

import unicodedata
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from xml.sax.saxutils import escape

from pydicom.dataset import Dataset
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

UNPRINTABLE = "(see DICOM header)"
MAX_LETTERS = 80


def identity_markup(header: Dataset) -> str:
    date = header.StudyDate
    fields = {
        # A name can come in three scripts at once.
        "Patient": [
            " ".join(n.replace("^", " ").split()) for n in str(header.PatientName).split("=")
        ],
        "ID": [str(header.PatientID)],
        "Accession": [str(header.AccessionNumber)],
        "Study date": [date and f"{date[:4]}-{date[4:6]}-{date[6:]}"],
    }
    return " &nbsp;·&nbsp; ".join(
        f"{name}: {next(filter(None, map(_markup, spellings)), UNPRINTABLE)}"
        for name, spellings in fields.items()
        if any(spellings)
    )


def _markup(text: str) -> str | None:
    """Helvetica has Western letters; DejaVu adds all other Latin, Greek and Cyrillic ones."""
    text = unicodedata.normalize("NFC", text)
    if not text.isprintable() or len(text) > MAX_LETTERS:
        return None
    if text.encode("cp1252", "ignore").decode("cp1252") == text:
        return escape(text)
    # ReportLab neither joins letters nor sets them from right to left.
    simple = all(unicodedata.bidirectional(letter) not in ("R", "AL", "NSM") for letter in text)
    if simple and all(ord(letter) in _wide_font().face.charToGlyph for letter in text):
        return f'<font name="{_wide_font().fontName}" size="9">{escape(text)}</font>'
    return None


@cache
def _wide_font() -> TTFont:
    """matplotlib ships it. Importing that would take half a second."""
    matplotlib = find_spec("matplotlib")
    assert matplotlib
    assert matplotlib.origin
    font = TTFont("DejaVu", Path(matplotlib.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")
    pdfmetrics.registerFont(font)
    return font
