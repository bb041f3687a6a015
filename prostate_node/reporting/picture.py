"""Whole pictures: the overview, each slice of the overlay, and the notice of a declined study."""

import textwrap

from PIL import Image

from prostate_node.reporting import wording
from prostate_node.reporting.names import Record
from prostate_node.reporting.views import PANEL_PIXELS, Views, write

WIDTH, BAND, LINE = 3 * PANEL_PIXELS, 26, 20
REASON_LETTERS = 125
ALERT = "#ffb347"


def draw_overview(views: Views, record: Record) -> Image.Image:
    return _framed([views.row(z) for z in views.key_slices(record).values()], record, "")


def draw_slice(views: Views, record: Record, z: int, image_number: int | None) -> Image.Image:
    return _framed([views.row(z)], record, wording.image_name(record, z, image_number))


def draw_not_analysed(record: Record) -> Image.Image:
    lines = [*textwrap.wrap(record["reason"], 76), "", *textwrap.wrap(wording.NOT_A_NEGATIVE, 76)]
    notice = Image.new("RGB", (WIDTH, 220 + 30 * len(lines)))
    write(notice, (WIDTH // 2, 80), "Not analysed", "mm", size=56, colour=ALERT)
    for number, line in enumerate(lines):
        write(notice, (WIDTH // 2, 170 + 30 * number), line, "mm", size=22)
    return _framed([notice], record, "")


def _framed(rows: list[Image.Image], record: Record, where: str) -> Image.Image:
    """Under the headline, and for a limited result under its reason too."""
    reason = []
    if record["outcome"] == "limited":
        reason = textwrap.wrap(f"{record['reason']} That part is hatched.", REASON_LETTERS)
    top = BAND + LINE * len(reason)
    picture = Image.new("RGB", (WIDTH, top + sum(row.height for row in rows) + BAND))
    for number, row in enumerate(rows):
        picture.paste(row, (0, top + number * row.height))
    colour = "white" if record["outcome"] == "complete" else ALERT
    for number, line in enumerate([f"Prostate AI: {wording.headline(record)}", *reason]):
        write(picture, (8, BAND // 2 + LINE * number), line, "lm", colour=colour)
    write(picture, (WIDTH - 8, BAND // 2), where, "rm")
    footer = (
        f"{wording.RESEARCH_USE} Models {record['bundle_version']}, revision {record['revision']}."
    )
    write(picture, (WIDTH // 2, picture.height - BAND // 2), footer, "mm", size=13, colour="silver")
    return picture
