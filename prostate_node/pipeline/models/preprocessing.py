"""What the networks see. Training and inference both come through here."""

from enum import IntEnum

import numpy as np

from prostate_node.pipeline.geometry import Array

# T2 is standardised by a central square this many pixels wide, so that the air and fat of a
# large field of view do not shift it.
T2_WINDOW = 128
STANDARD_B_VALUE = 1400
MIN_HIGH_B_VALUE = 500
# What to multiply by for µm²/s, from that itself, 10⁻³ mm²/s, mm²/s and m²/s.
ADC_FACTORS = (1, 1e3, 1e6, 1e12)


class Zone(IntEnum):
    PERIPHERAL = 1
    TRANSITION = 2


def anatomy_channels(t2: Array) -> Array:
    """Standardised T2. NaN marks voxels that were not imaged, and becomes zero."""
    top, left = (max(0, (size - T2_WINDOW) // 2) for size in t2.shape[1:])
    sample = t2[:, top : top + T2_WINDOW : 3, left : left + T2_WINDOW : 3]
    sample = sample[~np.isnan(sample)]
    if sample.size == 0 or np.ptp(sample) == 0:
        return np.zeros((1, *t2.shape), np.float32)
    standard = np.clip((t2 - sample.mean()) / sample.std(), -4, 5)
    return np.asarray(np.nan_to_num(standard, copy=False)[None], np.float32)


def adc_factor(value: float, expected_um2_s: tuple[float, float]) -> float | None:
    """The factor to µm²/s that brings `value` into the expected range, if any does."""
    low, high = expected_um2_s
    return next((factor for factor in ADC_FACTORS if low <= value * factor <= high), None)


def at_standard_b(high_b: Array, b_value: float, adc_um2_s: Array) -> Array:
    """S(b') = S(b) exp(-(b' - b) ADC), so that the network meets one contrast."""
    decay = (b_value - STANDARD_B_VALUE) * 1e-6 * np.clip(adc_um2_s, 0, 3000)
    return np.asarray(high_b * np.exp(decay), np.float32)


def lesion_channels(adc_um2_s: Array, high_b: Array, zone_shares: Array) -> Array:
    """ADC on its true scale, high-b against the gland's median, and the two zones."""
    gland = zone_shares.sum(0) > 0.5
    typical = np.median(high_b[gland]) if gland.any() else high_b.mean()
    return np.stack(
        [
            (np.clip(adc_um2_s, 0, 3000) - 1200) / 400,
            2 * (np.clip(high_b / max(typical, 1e-12), 0, 4) - 1),
            *zone_shares,
        ],
        dtype=np.float32,
    )
