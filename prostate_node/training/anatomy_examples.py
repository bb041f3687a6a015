"""Training patches for the anatomy network, as other scanners and patients might give them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from prostate_node.pipeline.geometry import Array
from prostate_node.pipeline.models.preprocessing import T2_WINDOW, anatomy_channels
from prostate_node.training.augment import log_uniform, lump, smooth_noise, warp
from prostate_node.training.fit import Example

PATCH_ZYX = (20, T2_WINDOW, T2_WINDOW)


def draw_anatomy_example(cases: Sequence[Path], rng: np.random.Generator) -> Example:
    """Each case is an .npy file of three channels: T2, peripheral zone, transition zone."""
    case = np.load(cases[int(rng.integers(len(cases)))], mmap_mode="r")
    gland = np.argwhere(case[1:, :, ::4, ::4].sum(0) > 0.5) * [1, 4, 4]
    if rng.random() < 0.8:
        centre = gland.mean(0) + rng.normal(0, [2, 10, 10])
    else:
        centre = rng.uniform(0.15, 0.85, 3) * case.shape[1:]
    patch, imaged = warp(
        rng,
        case,
        centre_zyx=centre,
        shape_zyx=PATCH_ZYX,
        zoom=log_uniform(rng, 0.7, 1.3),
        slice_step=log_uniform(rng, 0.65, 1.25),
    )
    t2, zones = patch[0], patch[1:]
    # A network that has always been shown a prostate finds one anywhere.
    if rng.random() < 0.09:
        t2, zones = _without_gland(rng, t2, zones), np.zeros_like(zones)
    elif rng.random() < 0.12:
        imaged &= _cut_short(rng, zones)[:, None, None]
    t2 = _other_scanner(rng, _other_tissue(rng, t2, zones))
    channels = anatomy_channels(np.where(imaged, t2, np.nan))
    channels = (channels * log_uniform(rng, 0.8, 1.25) + rng.normal(0, 0.15)) * imaged
    return channels, zones * imaged


def _without_gland(rng: np.random.Generator, t2: Array, zones: Array) -> Array:
    reach = 2 * rng.choice([0, 0, 1, 2, 4, 6]) + 1
    hole = ndimage.maximum_filter(zones.sum(0) > 0.3, (rng.choice([1, 3]), reach, reach))
    kind = rng.random()
    if kind < 0.2:
        filling = np.roll(t2, t2.shape[2] // 2, axis=2)
    else:
        level = t2.mean() * rng.uniform(0, 1.8)
        if kind < 0.45:
            level = ndimage.uniform_filter(t2, (3, 25, 25))
        grain = rng.standard_normal(t2.shape, np.float32) * rng.choice([0, 0, 0.1, 0.2, 0.4])
        filling = np.abs(level * (1 + grain))
    return np.where(hole, filling, t2).astype(np.float32)


def _cut_short(rng: np.random.Generator, zones: Array) -> Array:
    """The slices that remain of a stack that stops early, or misses the gland."""
    z = np.arange(zones.shape[1])
    through_gland = z[zones.any(axis=(0, 2, 3))]
    if through_gland.size and rng.random() < 0.4:
        first, last = through_gland[[0, -1]]
    else:
        first = last = rng.integers(4, len(z) - 4)
    return np.asarray(z < first if rng.random() < 0.5 else z > last)


def _other_tissue(rng: np.random.Generator, t2: Array, zones: Array) -> Array:
    """Brighter and darker zones, and dark patches: a tumour is still part of the gland."""
    for zone, spread in zip(zones, (0.22, 0.13), strict=True):
        t2 = t2 * (1 + zone * float(np.expm1(rng.normal(0, spread))))
    gland = zones.sum(0)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        home = zones[0] if rng.random() < 0.65 else gland
        if len(sites := np.argwhere(home[:, ::2, ::2] > 0.5) * [1, 2, 2]):
            radius_zyx = rng.uniform(5, 17) / np.array([3, 0.8, 0.8])
            tumour = lump(rng, t2.shape, sites[rng.integers(len(sites))], radius_zyx) * home
            dark = np.median(t2[gland > 0.5]) * rng.uniform(0.45, 0.85)
            t2 = t2 + tumour * (dark - t2) * rng.uniform(0.75, 0.95)
    return t2


def _other_scanner(rng: np.random.Generator, t2: Array) -> Array:
    t2 = t2 * np.exp(rng.uniform(0, 0.3) * smooth_noise(rng, t2.shape, (2, 3, 3)))
    t2 = np.maximum(t2 / (t2.mean() + 1e-6), 0) ** log_uniform(rng, 0.6, 1.5)
    if rng.random() < 0.4:
        blurred = ndimage.gaussian_filter(t2, rng.uniform(0.4, 1.3), axes=(1, 2), truncate=2.5)
        t2 = blurred if rng.random() < 0.7 else 2 * t2 - blurred
    if rng.random() < 0.5:
        t2 = np.abs(t2 + rng.uniform(0, 0.16) * rng.standard_normal(t2.shape, np.float32))
    return t2
