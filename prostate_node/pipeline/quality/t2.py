"""Whether the T2 shows the whole gland, well enough for its outline to be trusted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from prostate_node.pipeline.anatomy import Anatomy
from prostate_node.pipeline.geometry import Array, Volume
from prostate_node.pipeline.models.plan import Sampling
from prostate_node.pipeline.quality.flaws import EDGES, Cause, Flaw
from prostate_node.pipeline.quality.measures import Texture, ghost_strength, repeated_slices
from prostate_node.pipeline.resampling import resample

SAMPLING = Sampling(pixel_mm=1.0, slice_mm=3.0)
MARGIN_ZYX_MM = (10, 14, 14)


@dataclass(frozen=True)
class Contact:
    """A way in which an outline shows that it was stopped by the end of the signal."""

    signal: float
    """Of the gland's median. Below it, the T2 shows nothing."""
    reach_zyx: tuple[int, int, int]
    """How far short of that, in voxels, the outline may stop."""
    share_zyx: tuple[float, float, float]
    """The area that comes so close, as a share of the gland's largest section."""


CONTACTS = (
    # The rectal wall, the darkest tissue that touches the gland, has more signal than this. Slices
    # are planned to end close to the gland, and this much on the last leaves out about 2 % of it.
    Contact(signal=0.2, reach_zyx=(1, 3, 3), share_zyx=(0.35, 0.1, 0.1)),
    # Beside a wholly blank area the network draws a false capsule, a little way off.
    Contact(signal=0.02, reach_zyx=(2, 8, 8), share_zyx=(0.75, 0.5, 0.5)),
)
MAX_NOISE = 0.2
MIN_SHARPNESS = 0.25
MAX_GHOST = 0.3


def t2_flaws(anatomy: Anatomy) -> Iterator[Flaw]:
    t2 = anatomy.t2
    centre, size = t2.grid.upright_bounds(anatomy.gland_lps_mm)
    grid = SAMPLING.grid_around(t2.grid.extended(), centre, size + 2 * np.array(MARGIN_ZYX_MM))
    gland = resample(Volume(anatomy.zones.voxels > 0, t2.grid), grid) > 0.5
    image = resample(t2, grid, outside=np.nan)
    image = np.nan_to_num(image - min(0, np.nanmin(image)))  # A volume file may be standardised.
    texture = Texture(image / max(float(np.median(image[gland])), 1e-12))
    yield from {flaw.edge: flaw for flaw in _cuts(Volume(gland, grid), texture.smooth)}.values()

    if (repeated := gland & repeated_slices(texture.image, gland)[:, None, None]).any():
        yield Flaw(Cause.DROPPED_SLICES, "T2 slices there are repeated", Volume(repeated, grid))
    seen = gland & (texture.smooth > 0)
    if texture.noise(seen) > MAX_NOISE:
        yield Flaw(Cause.NOISE, "the T2 images are very noisy")
    if texture.sharpness(seen) < MIN_SHARPNESS:
        yield Flaw(Cause.BLUR, "the T2 images are blurred")
    if ghost_strength(t2, centre) > MAX_GHOST:
        yield Flaw(Cause.GHOSTS, "the T2 images have strong ghosts")


def _cuts(gland: Volume, signal: Array) -> Iterator[Flaw]:
    for contact in CONTACTS:
        dark = signal < contact.signal
        if not (wide := ndimage.minimum_filter(dark, (1, 5, 5))).any():
            continue
        unseen = ndimage.maximum_filter(wide, (1, 5, 5))
        for edge, (axis, direction) in EDGES.items():
            steps = range(1, contact.reach_zyx[axis] + 1)
            ahead = np.any([np.roll(unseen, -direction * step, axis) for step in steps], axis=0)
            beside = gland.voxels & ahead
            largest_section = gland.voxels.sum(tuple({0, 1, 2} - {axis})).max()
            if beside.any(axis).sum() > contact.share_zyx[axis] * largest_section:
                beyond = unseen & ndimage.maximum_filter(beside, (1, 25, 25))
                why = "the T2 images do not show the whole gland"
                yield Flaw(Cause.CUT_OFF, why, Volume(beside | beyond, gland.grid), edge)
