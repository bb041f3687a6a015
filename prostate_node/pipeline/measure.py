"""Size and place of the gland and its lesions."""

from collections import Counter

import numpy as np

from prostate_node.pipeline.anatomy import Anatomy
from prostate_node.pipeline.findings import Diameters, Gland, Lesion, Level, Side
from prostate_node.pipeline.geometry import Array, Grid, Volume
from prostate_node.pipeline.models.preprocessing import Zone

SIDES: tuple[Side, ...] = ("right", "left")
LEVELS: tuple[Level, ...] = ("inferior", "middle", "superior")


def measure_gland(anatomy: Anatomy) -> Gland:
    grid, points = anatomy.zones.grid, anatomy.gland_lps_mm
    peripheral = int(np.count_nonzero(anatomy.zones.voxels == Zone.PERIPHERAL))
    return Gland(
        volume_ml=len(points) * grid.voxel_ml,
        peripheral_ml=peripheral * grid.voxel_ml,
        transition_ml=(len(points) - peripheral) * grid.voxel_ml,
        diameters_mm=_diameters(points, grid),
        centroid_lps_mm=tuple(points.mean(0).tolist()),
    )


def measure_lesion(
    number: int, score: float, mask: Volume, adc_um2_s: Array, anatomy: Anatomy
) -> Lesion:
    """`mask` and `adc_um2_s` share a grid, which is a crop of the T2's."""
    points = mask.points_lps_mm()
    sextants = count_sextants(points, anatomy)
    on_left = sum(count for (side, _), count in sextants.items() if side == "left")
    return Lesion(
        number=number,
        score=score,
        volume_ml=len(points) * mask.grid.voxel_ml,
        diameters_mm=_diameters(points, mask.grid),
        centroid_lps_mm=tuple(points.mean(0).tolist()),
        mean_adc_um2_s=float(adc_um2_s[mask.voxels].mean()),
        zone=_zone(mask, anatomy),
        side=SIDES[2 * on_left > len(points)],
        sextants=tuple(sextant for sextant, _ in sextants.most_common()),
    )


def _diameters(points_lps_mm: Array, grid: Grid) -> Diameters:
    _, size_zyx_mm = grid.upright_bounds(points_lps_mm)
    return Diameters(*size_zyx_mm[::-1].tolist())


def count_sextants(points_lps_mm: Array, anatomy: Anatomy) -> Counter[tuple[Side, Level]]:
    """Sides part at the gland's own midline, which can lie centimetres from x = 0."""
    grid, gland = anatomy.zones.grid, anatomy.gland_lps_mm
    up, _, left = grid.upright_axes_zyx
    middle, (height_mm, _, _) = grid.upright_bounds(gland)
    sides = (points_lps_mm - gland.mean(0)) @ left > 0
    thirds = np.digitize((points_lps_mm - middle) @ up, [-height_mm / 6, height_mm / 6])
    return Counter(
        (SIDES[side], LEVELS[third])
        for side, third in zip(sides.tolist(), thirds.tolist(), strict=True)
    )


def _zone(mask: Volume, anatomy: Anatomy) -> Zone:
    """The zone that holds most of it, or for a lesion wholly outside the gland the nearest."""
    zones = anatomy.zones.voxels
    inside = anatomy.zones.cropped_to(mask.grid).voxels[mask.voxels]
    if inside.any():
        return Zone(int(np.bincount(inside[inside > 0]).argmax()))
    distances = np.linalg.norm(anatomy.gland_lps_mm - mask.points_lps_mm().mean(0), axis=1)
    return Zone(int(zones[zones > 0][distances.argmin()]))
