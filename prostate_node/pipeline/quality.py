"""Hold the images that were used against the PI-RADS v2.1 minimums, and check their coverage."""

from collections.abc import Iterator
from dataclasses import dataclass

from prostate_node.pipeline.anatomy import Anatomy
from prostate_node.pipeline.exam import Scan
from prostate_node.pipeline.findings import Assessment

# The gland's area on the first or last slice, as a share of its largest section.
TOUCHES_EDGE_SHARE = 0.25
TOLERANCE = 1.03


@dataclass(frozen=True)
class Minimum:
    name: str
    slice_mm: float
    field_mm: tuple[float, float]
    pixel_mm: tuple[float, float]


T2 = Minimum("T2", slice_mm=3, field_mm=(120, 200), pixel_mm=(0.4, 0.7))
DIFFUSION = Minimum("diffusion", slice_mm=4, field_mm=(160, 220), pixel_mm=(2.5, 2.5))


def quality_warnings(t2: Scan, anatomy: Anatomy, assessment: Assessment | None) -> Iterator[str]:
    pair = assessment.inputs if assessment else None
    yield from assessment.warnings if assessment else ()
    if anatomy.edge_share > TOUCHES_EDGE_SHARE:
        yield "The gland reaches the end of the T2 slices, so its volume may be too low."
    scans = [t2, pair.adc, pair.high_b] if pair else [t2]
    if any(frame.is_lossy for scan in scans for frame in scan.frames):
        yield "The images have been through lossy compression."
    shortfalls = [*_shortfalls(t2, T2), *(_shortfalls(pair.adc, DIFFUSION) if pair else [])]
    if shortfalls:
        yield f"Outside the PI-RADS v2.1 protocol: {'; '.join(shortfalls)}."


def _shortfalls(scan: Scan, minimum: Minimum) -> Iterator[str]:
    name, (spacing, *pixel) = minimum.name, scan.grid.spacing_zyx_mm
    thickness = (scan.frames and scan.frames[0].thickness_mm) or spacing
    if thickness > minimum.slice_mm * TOLERANCE:
        yield f"{name} slices of {thickness:.1f} mm (at most {minimum.slice_mm})"
    if spacing > thickness * TOLERANCE:
        yield f"a gap of {spacing - thickness:.1f} mm between {name} slices"
    narrow, wide = sorted(scan.grid.extent_zyx_mm[1:])
    low, high = minimum.field_mm
    if narrow > high * TOLERANCE or wide * TOLERANCE < low:
        yield f"a {name} field of {narrow:.0f} x {wide:.0f} mm ({low} to {high})"
    (fine, coarse), (most_fine, most_coarse) = sorted(pixel), minimum.pixel_mm
    if fine > most_fine * TOLERANCE or coarse > most_coarse * TOLERANCE:
        yield f"{name} pixels of {fine:.2g} x {coarse:.2g} mm (at most {most_fine} x {most_coarse})"
