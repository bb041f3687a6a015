"""Find the gland and its zones on T2, or decline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from prostate_node.pipeline.errors import Declined
from prostate_node.pipeline.geometry import Array, Grid, Volume
from prostate_node.pipeline.itk import resample
from prostate_node.pipeline.models.bundle import Stage
from prostate_node.pipeline.models.plan import Sampling
from prostate_node.pipeline.models.preprocessing import Zone, anatomy_channels

SEARCH_FIELD_ZYX_MM = (240, 256, 256)
CLOSE_MARGIN_ZYX_MM = (18, 25, 25)
CLOSE_FIELD_RANGE_ZYX_MM = (72, 102, 102), (150, 160, 160)

PLAUSIBLE_VOLUME_ML = (8, 500)
MIN_CONFIDENCE = 0.85
# The gland's area on the first or last slice, as a share of its largest section.
CUT_OFF_SHARE = 0.75


@dataclass(frozen=True)
class Anatomy:
    t2: Volume
    zones: Volume
    """`Zone` values on the T2 grid, 0 outside the gland."""

    @cached_property
    def gland_lps_mm(self) -> Array:
        return self.zones.points_lps_mm()

    @cached_property
    def edge_share(self) -> float:
        """How much of the gland's largest section is still there where the slices end."""
        areas = np.count_nonzero(self.zones.voxels, axis=(1, 2))
        return float(max(areas[0], areas[-1]) / areas.max())

    def grid_around(self, sampling: Sampling, margin_zyx_mm: tuple[float, ...]) -> Grid:
        centre, size = self.zones.grid.upright_bounds(self.gland_lps_mm)
        return sampling.grid_around(self.zones.grid, centre, size + 2 * np.array(margin_zyx_mm))


def segment_anatomy(t2: Volume, stage: Stage) -> Anatomy:
    """Search the whole field, then look again with the gland in the middle.

    The second look makes the result independent of the field of view and of where in it the
    patient lay.
    """
    sampling = stage.plan.sampling
    field = np.minimum(t2.grid.upright_extent_zyx_mm, SEARCH_FIELD_ZYX_MM)
    grid = sampling.grid_around(t2.grid, t2.grid.centre_lps_mm, field)
    _, found = _look(t2, grid, stage, mirror=False)

    centre, size = t2.grid.upright_bounds(Volume(found, grid).points_lps_mm())
    field = np.clip(size + 2 * np.array(CLOSE_MARGIN_ZYX_MM), *CLOSE_FIELD_RANGE_ZYX_MM)
    grid = sampling.grid_around(t2.grid, centre, field)
    chances, gland = _look(t2, grid, stage, mirror=True)

    anatomy = Anatomy(t2, _zones_on(t2.grid, chances, grid, stage.plan.threshold))
    _check_plausible(anatomy, confidence=float(1 - chances[0][gland].mean()))
    return anatomy


def _look(t2: Volume, grid: Grid, stage: Stage, *, mirror: bool) -> tuple[Array, Array]:
    channels = anatomy_channels(resample(t2, grid, outside=np.nan))
    chances = stage.network.predict(channels, mirror=mirror)
    return chances, _surest_part(1 - chances[0], stage.plan.threshold)


def _surest_part(chances: Array, threshold: float) -> Array:
    """The part with most near-certain voxels. A full rectum can be larger, but is doubted."""
    mask = chances > threshold
    parts, count = ndimage.label(mask)
    if not count:
        raise Declined("No prostate was found on the axial T2.")
    return np.asarray(parts == np.bincount(parts[mask], chances[mask] ** 32).argmax())


def _zones_on(t2: Grid, chances: Array, grid: Grid, threshold: float) -> Volume:
    box = t2.box_under(grid)
    peripheral, transition = (resample(Volume(chances[z], grid), t2.crop(box)) for z in Zone)
    gland = _surest_part(peripheral + transition, threshold)
    gland = ndimage.binary_fill_holes(gland, axes=(1, 2))
    zones = np.zeros(t2.shape_zyx, np.uint8)
    zones[box] = gland * np.where(peripheral > transition, Zone.PERIPHERAL, Zone.TRANSITION)
    return Volume(zones, t2)


def _check_plausible(anatomy: Anatomy, *, confidence: float) -> None:
    volume_ml = len(anatomy.gland_lps_mm) * anatomy.zones.grid.voxel_ml
    smallest, largest = PLAUSIBLE_VOLUME_ML
    if not smallest <= volume_ml <= largest:
        raise Declined(
            f"No prostate was found on the axial T2: the best match measures {volume_ml:.1f} mL, "
            f"and a gland is {smallest} to {largest} mL."
        )
    if confidence < MIN_CONFIDENCE:
        raise Declined("No prostate was found on the axial T2: the best match is too uncertain.")
    if anatomy.edge_share > CUT_OFF_SHARE:
        raise Declined(
            "The axial T2 does not show a whole prostate: slices are missing at one end."
        )
