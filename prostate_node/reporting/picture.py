"""Key images: T2, ADC and high-b side by side, with contours."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from prostate_node.pipeline.findings import Findings, Lesion
from prostate_node.pipeline.geometry import Array, Grid, Volume
from prostate_node.pipeline.itk import resample
from prostate_node.pipeline.models.preprocessing import STANDARD_B_VALUE, Zone
from prostate_node.reporting import wording

MAX_ROWS = 4
PANEL_PIXELS = 400
FOOTER_PIXELS = 26
MARGIN_MM = 12
ADC_WINDOW_UM2_S = 2400


def draw_overview(findings: Findings) -> Image.Image:
    """A row through each of the top lesions, or through the middle of the gland."""
    rows = [_row(findings, lesion) for lesion in findings.lesions[:MAX_ROWS] or [None]]
    size = (3 * PANEL_PIXELS, len(rows) * PANEL_PIXELS + FOOTER_PIXELS)
    picture = Image.new("RGB", size)
    for row, panels in enumerate(rows):
        for column, panel in enumerate(panels):
            picture.paste(panel, (column * PANEL_PIXELS, row * PANEL_PIXELS))
    footer = f"{wording.RESEARCH_USE} Models {findings.bundle_version}."
    _write(picture, (size[0] / 2, size[1] - FOOTER_PIXELS / 2), footer, "mm")
    return picture


def _row(findings: Findings, lesion: Lesion | None) -> list[Image.Image]:
    assessment = findings.assessment
    marked = findings.zones.voxels > 0
    if assessment and lesion:
        marked = assessment.mask.voxels == lesion.number
    z = int(np.count_nonzero(marked, axis=(1, 2)).argmax())
    view = _view(findings, z)

    def on_slice(voxels: Array) -> Volume:
        return Volume(voxels[z : z + 1], findings.zones.grid.slice_at(z))

    def outline(mask: Array) -> Array:
        smooth = resample(on_slice(mask), view)[0]
        inside = ndimage.gaussian_filter(smooth, 1.5) > 0.5
        return np.asarray(inside & ~ndimage.binary_erosion(inside))

    zones = findings.zones.voxels
    outlines = [
        (outline(zones == Zone.TRANSITION), wording.TRANSITION_COLOUR),
        (outline(zones > 0), wording.GLAND_COLOUR),
    ]
    t2 = resample(on_slice(findings.t2.read()), view)[0]
    title = f"T2, lesion {lesion.number}" if lesion else "T2"
    if not assessment:
        return [_panel(t2, np.percentile(t2, 99.5), title, outlines)]

    numbers: dict[str, tuple[int, int]] = {}
    for number in np.setdiff1d(assessment.mask.voxels[z], [0]):
        edge = outline(assessment.mask.voxels == number)
        outlines.append((ndimage.maximum_filter(edge, 2), wording.LESION_COLOUR))
        numbers |= {str(number): (x, y - 3) for y, x in np.argwhere(edge)[:1].tolist()}
    adc, high_b = (resample(v, view)[0] for v in (assessment.adc_um2_s, assessment.high_b))
    brightest = np.percentile(assessment.high_b.voxels, 99.95)
    panels = [
        _panel(t2, np.percentile(t2, 99.5), title, outlines),
        _panel(adc, ADC_WINDOW_UM2_S, "ADC", outlines[1:]),
        _panel(high_b, brightest, f"b = {STANDARD_B_VALUE}", outlines[1:]),
    ]
    for label, above_lesion in numbers.items():
        _write(panels[0], above_lesion, label, "mb")
    return panels


def _view(findings: Findings, z: int) -> Grid:
    """A square about the gland on T2 slice z, as radiologists hang it: right on the left."""
    grid = findings.zones.grid
    centre, size_zyx_mm = grid.upright_bounds(findings.zones.points_lps_mm())
    pixel_mm = (size_zyx_mm[1:].max() + 2 * MARGIN_MM) / PANEL_PIXELS
    return Grid.centred(
        grid.to_lps([z, *grid.to_index(centre)[1:]]),
        shape_zyx=(1, PANEL_PIXELS, PANEL_PIXELS),
        spacing_zyx_mm=(grid.spacing_zyx_mm[0], pixel_mm, pixel_mm),
        axes_zyx=grid.upright_axes_zyx,
    )


def _panel(
    image: Array, white: float, title: str, outlines: list[tuple[Array, wording.Colour]]
) -> Image.Image:
    grey = (np.clip(image / max(white, 1e-30), 0, 1) * 255).astype(np.uint8)
    pixels = np.repeat(grey[..., None], 3, axis=2)
    for outline, colour in outlines:
        pixels[outline] = colour
    panel = Image.fromarray(pixels)
    _write(panel, (8, 6), title, "la")
    _write(panel, (8, PANEL_PIXELS / 2), "R", "lm")
    _write(panel, (PANEL_PIXELS - 8, PANEL_PIXELS / 2), "L", "rm")
    return panel


def _write(image: Image.Image, at: tuple[float, float], text: str, anchor: str) -> None:
    font = ImageFont.load_default(16)
    ImageDraw.Draw(image).text(at, text, "white", font, anchor, stroke_width=2, stroke_fill="black")
