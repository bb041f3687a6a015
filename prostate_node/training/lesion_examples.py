"""Simulated cancers, and benign look-alikes, in real cancer-free glands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from prostate_node.pipeline.geometry import Array
from prostate_node.pipeline.models.preprocessing import STANDARD_B_VALUE, lesion_channels
from prostate_node.training.augment import log_uniform, lump, smooth_noise, warp
from prostate_node.training.fit import Example

PATCH_ZYX = (16, 80, 80)
VOXEL_ZYX_MM = np.array([3.0, 1.0, 1.0])


@dataclass(frozen=True)
class Tissue:
    """Means and spreads at a finding's core. High-b is a multiple of the gland's median."""

    adc_um2_s: tuple[float, float]
    high_b: tuple[float, float]
    radius_mm: tuple[float, float]
    counts: tuple[int, ...]
    """How many a gland gets is drawn from these."""
    is_cancer: bool = False


# The first two overlap, as the significant and other findings of PROSTATEx do. The radii give
# a median volume near the 1.35 mL of the lesions drawn for PI-CAI.
TISSUES = (
    Tissue((1100, 150), (1.2, 0.15), (3, 10), counts=(0, 1, 2)),  # inflammation, nodules
    Tissue((750, 200), (0.7, 0.25), (3, 10), counts=(0, 0, 1)),  # fibrosis, calcification
    Tissue((1500, 200), (1.4, 0.15), (3, 8), counts=(0, 0, 0, 1)),  # T2 shine-through
    Tissue((780, 130), (1.9, 0.2), (3.0, 12.5), counts=(0, 1, 1, 1, 2, 2), is_cancer=True),
)


def draw_lesion_example(backgrounds: Sequence[Path], rng: np.random.Generator) -> Example:
    """Each background is an .npy file of four channels: ADC, high-b and the two zones."""
    background = np.load(backgrounds[int(rng.integers(len(backgrounds)))], mmap_mode="r")
    patch, imaged = warp(
        rng,
        background,
        centre_zyx=np.array(background.shape[1:]) / 2 + rng.normal(0, [2, 4, 4]),
        shape_zyx=PATCH_ZYX,
        zoom=log_uniform(rng, 0.7, 1.25),
        slice_step=log_uniform(rng, 0.8, 1.35),
    )
    adc, high_b, zones = patch[0], patch[1], patch[2:]
    gland = zones.sum(0) > 0.5
    high_b = high_b / np.median(high_b[gland])
    adc = adc * log_uniform(rng, 0.87, 1.13)

    cancer = np.zeros(PATCH_ZYX, np.float32)
    for tissue in TISSUES:
        for _ in range(rng.choice(tissue.counts)):
            share = _draw_shape(rng, zones, tissue) * imaged
            adc, high_b = _paint(rng, adc, high_b, share, tissue)
            if tissue.is_cancer:
                cancer = np.maximum(cancer, np.clip(4 * (share - 0.35), 0, 1))

    adc, high_b = _other_scanner(rng, adc, high_b, gland)
    zones = np.roll(zones, np.round(rng.normal(0, [0.3, 1.5, 1])).astype(int), axis=(1, 2, 3))
    return lesion_channels(adc * imaged, high_b * imaged, zones), cancer[None]


def _draw_shape(rng: np.random.Generator, zones: Array, tissue: Tissue) -> Array:
    """Each voxel's share of a lumpy ellipsoid that stays mostly within the gland."""
    gland = zones.sum(0)
    where = rng.random()
    sites = np.argwhere(zones[0] > 0.5) if where < 0.55 else np.argwhere(gland > 0.5)
    if not len(sites):
        return np.zeros(PATCH_ZYX, np.float32)
    if where > 0.75:  # Over a third of PROSTATEx's significant findings are anterior.
        sites = sites[sites[:, 1] <= np.percentile(sites[:, 1], 20)]
    centre = sites[rng.integers(len(sites))]
    share = lump(rng, PATCH_ZYX, centre, log_uniform(rng, *tissue.radius_mm) / VOXEL_ZYX_MM)

    # Peripheral tumours tend to spread along their zone before they cross into the next.
    home = zones[0] + rng.uniform(0, 1) * zones[1] if where < 0.55 else gland
    if rng.random() < 0.4:
        home = ndimage.maximum_filter(home, (1, 5, 5))
    return np.asarray(ndimage.gaussian_filter(share * home, 0.9, axes=(1, 2), truncate=2.5))


def _paint(
    rng: np.random.Generator, adc: Array, high_b: Array, share: Array, tissue: Tissue
) -> tuple[Array, Array]:
    grade, brightness = rng.normal(size=2).tolist()
    core_adc = max(400, tissue.adc_um2_s[0] + tissue.adc_um2_s[1] * grade)
    core_high_b = tissue.high_b[0] * np.exp(tissue.high_b[1] * (0.8 * brightness - 0.6 * grade))
    # Much of the texture is the background's own, so that being painted gives nothing away.
    # Where ADC dips, high-b rises.
    adc_detail, high_b_detail = (
        image - ndimage.uniform_filter(image, (1, 5, 5)) for image in (adc, high_b)
    )
    texture = rng.uniform(0, 90) * smooth_noise(rng, PATCH_ZYX, (16, 24, 24))
    texture += rng.uniform(0.3, 0.8) * np.clip(adc_detail, -300, 300)
    grain = rng.uniform(0.3, 0.8) * np.clip(high_b_detail, -0.4, 0.4)
    new_high_b = float(core_high_b) * np.exp(grain - 0.7e-6 * STANDARD_B_VALUE * texture)
    return adc + share * (core_adc + texture - adc), high_b + share * (new_high_b - high_b)


def _other_scanner(
    rng: np.random.Generator, adc: Array, high_b: Array, gland: Array
) -> tuple[Array, Array]:
    if rng.random() < 0.3:  # Where Siemens blanks weak signal, others leave noise.
        noise = 700 + 300 * smooth_noise(rng, PATCH_ZYX, (16, 40, 40))
        adc = np.maximum(adc, noise * np.clip(1 - adc / 500, 0, 1) * ~gland)
    high_b = np.maximum(high_b, 0) ** log_uniform(rng, 0.75, 1.2)
    high_b = high_b * np.exp(rng.uniform(0, 0.15) * smooth_noise(rng, PATCH_ZYX, (2, 3, 3)))
    if rng.random() < 0.5:  # An acquired high-b image has a noise floor.
        floor = rng.uniform(0, 0.7) * (1 + 0.25 * smooth_noise(rng, PATCH_ZYX, (16, 40, 40)))
        high_b = np.hypot(high_b, floor)
    adc = adc + rng.uniform(0, 70) * smooth_noise(rng, PATCH_ZYX, (16, 40, 40))
    if rng.random() < 0.3:
        adc, high_b = ndimage.gaussian_filter([adc, high_b], rng.uniform(0.5, 1.2), axes=(2, 3))
    return adc, high_b
