"""Bring usable diffusion images onto one grid around the gland, on known scales."""

from dataclasses import dataclass

import numpy as np

from prostate_node.pipeline.alignment import Alignment, align
from prostate_node.pipeline.anatomy import Anatomy, zone_shares
from prostate_node.pipeline.diffusion import Diffusion
from prostate_node.pipeline.errors import DeclinedProstate, UnusableDiffusion
from prostate_node.pipeline.exam import DiffusionPair, Exam
from prostate_node.pipeline.geometry import Array, Volume
from prostate_node.pipeline.models.plan import Sampling
from prostate_node.pipeline.models.preprocessing import (
    GLAND_ADC_UM2_S,
    MIN_HIGH_B_VALUE,
    STANDARD_B_VALUE,
    adc_factor,
    at_standard_b,
)
from prostate_node.pipeline.resampling import resample

MARGIN_ZYX_MM = (6, 14, 14)
# Shares of the gland that diffusion must cover: to be used at all, and to go without a warning.
MIN_COVERAGE, FULL_COVERAGE = 0.9, 0.97

# Tissue of high ADC is also bright at b = 0, so the two contrasts cancel at about this b-value.
# A b-value judged from that is right to about 350, so a stated one is doubted only when far off.
SHINE_THROUGH_B_VALUE = 480
UNWEIGHTED_B_VALUE = 150


@dataclass(frozen=True)
class Region:
    inputs: DiffusionPair
    diffusion: Diffusion
    adc_um2_s: Volume
    high_b: Volume
    """At `STANDARD_B_VALUE`."""
    zone_shares: Array
    imaged: Array
    mismatch_mm: float
    warnings: tuple[str, ...]


def crop_to_gland(exam: Exam, anatomy: Anatomy, sampling: Sampling) -> Region:
    """Use the best pair that proves usable; raise `UnusableDiffusion` if none does."""
    faults: list[str] = []
    for pair in exam.diffusion:
        try:
            return _crop_pair(exam, pair, anatomy, sampling, faults)
        except UnusableDiffusion as fault:
            faults = list(dict.fromkeys([*faults, str(fault)]))
    raise UnusableDiffusion(" ".join(faults) or exam.why_no_diffusion)


def _crop_pair(
    exam: Exam, pair: DiffusionPair, anatomy: Anatomy, sampling: Sampling, passed_over: list[str]
) -> Region:
    same_frame = pair.adc.frame_of_reference == exam.t2.frame_of_reference
    if same_frame:  # Known from the headers, so no pixels are read in vain.
        points = anatomy.gland_lps_mm
        _check_coverage(pair, pair.adc.grid.contains(points) & pair.high_b.grid.contains(points))

    alignment = align(pair.adc.load(), anatomy)
    if not (same_frame or alignment.confirmed):
        raise DeclinedProstate(
            "The T2 and the diffusion images are in different frames of reference, "
            "and could not be matched by their pixels."
        )
    whole_adc, whole_high_b = (alignment.place(scan.load()) for scan in (pair.adc, pair.high_b))
    grid = sampling.on_slices_of(whole_adc.grid, anatomy.grid_around(sampling, MARGIN_ZYX_MM))
    shares = zone_shares(anatomy.zones.cropped_to(grid), grid)
    gland = shares.sum(0) > 0.5
    adc, high_b = (resample(whole, grid, outside=np.nan) for whole in (whole_adc, whole_high_b))
    imaged = ~np.isnan(adc + high_b)
    coverage = _check_coverage(pair, imaged[gland])
    adc, high_b, gland = np.nan_to_num(adc), np.nan_to_num(high_b), gland & imaged
    if alignment.unrelated:
        raise UnusableDiffusion(f"{pair.adc.name('ADC')} does not match the T2 around the gland.")

    factor = _adc_factor(pair, adc[gland])
    adc *= factor
    tissue = gland & (adc >= GLAND_ADC_UM2_S[0])  # Fat at the outline is dark on every image.
    b_value = _check_contrast(pair, adc[tissue], high_b[tissue], resample(anatomy.t2, grid)[tissue])
    warnings = [
        *_alignment_warnings(alignment, same_frame),
        *_computed_warnings(pair, b_value),
        *passed_over,
    ]
    if coverage < FULL_COVERAGE:
        warnings.insert(0, f"Diffusion covers {coverage:.0%} of the gland; the rest is unassessed.")
    return Region(
        inputs=pair,
        diffusion=Diffusion(
            Volume(whole_adc.voxels * float(factor), whole_adc.grid), whole_high_b, b_value
        ),
        adc_um2_s=Volume(adc, grid),
        high_b=Volume(at_standard_b(high_b, b_value, adc), grid),
        zone_shares=shares,
        imaged=imaged,
        mismatch_mm=alignment.mismatch_mm,
        warnings=tuple(warnings),
    )


def _check_coverage(pair: DiffusionPair, covered: Array) -> float:
    if (coverage := float(covered.mean())) < MIN_COVERAGE:
        raise UnusableDiffusion(
            f"{pair.adc.name('ADC')} and its high-b image cover only {coverage:.0%} of the gland."
        )
    return coverage


def _adc_factor(pair: DiffusionPair, gland_adc: Array) -> float:
    """Headers often misstate the unit. The gland's median allows only one."""
    median = float(np.median(gland_adc))
    if factor := adc_factor(median, GLAND_ADC_UM2_S):
        return factor
    raise UnusableDiffusion(
        f"{pair.adc.name('ADC')} has a median of {median:.3g} in the gland, "
        "which is not an ADC in any known unit."
    )


def _check_contrast(pair: DiffusionPair, adc_um2_s: Array, high_b: Array, t2: Array) -> float:
    """Compare the gland's voxels of low and of high ADC. Returns the b-value, stated or seen."""
    low, high = (
        (adc_um2_s >= start) & (adc_um2_s <= stop)
        for start, stop in np.percentile(adc_um2_s, [[15, 35], [70, 90]])
    )
    rise = float(np.median(adc_um2_s[high]) - np.median(adc_um2_s[low]))
    signal_low, signal_high = np.median(high_b[low]), np.median(high_b[high])
    if rise <= 0 or max(signal_low, signal_high) <= 0:
        raise UnusableDiffusion(
            f"{pair.adc.name('ADC')} or its high-b image is blank in the gland."
        )
    ratio = np.clip(signal_low / max(signal_high, 1e-30), 0.1, 10)
    seen = SHINE_THROUGH_B_VALUE + 1e6 * float(np.log(ratio)) / rise
    if ratio < 1 and np.median(t2[high]) < np.median(t2[low]):
        raise UnusableDiffusion(
            f"{pair.adc.name('ADC')} has reversed contrast, as an exponential ADC does."
        )
    stated = pair.high_b.b_value
    if seen < (UNWEIGHTED_B_VALUE if stated else MIN_HIGH_B_VALUE):
        raise UnusableDiffusion(f"{pair.high_b.name('High-b')} has the contrast of a low b-value.")
    return stated or min(round(seen, -2), STANDARD_B_VALUE)


def _alignment_warnings(alignment: Alignment, same_frame: bool) -> list[str]:
    warnings = {
        f"Diffusion lay {alignment.mismatch_mm:.0f} mm from the T2, and was moved onto it.": (
            alignment.corrected
        ),
        "The match of diffusion to T2 could not be confirmed: check where marks lie.": (
            not alignment.confirmed
        ),
        "T2 and diffusion name different frames of reference, but their pixels match.": (
            not same_frame
        ),
    }
    return [warning for warning, applies in warnings.items() if applies]


def _computed_warnings(pair: DiffusionPair, b_value: float) -> list[str]:
    warnings = []
    if pair.adc.fitted_to:
        warnings.append(f"ADC was computed from b = {', '.join(map(str, pair.adc.fitted_to))}.")
    if pair.high_b.b_value is None:
        warnings.append(f"The high-b image states no b-value; it was taken as {b_value:.0f}.")
    if b_value != STANDARD_B_VALUE:
        warnings.append(
            f"High-b was computed at b = {STANDARD_B_VALUE} from b = {b_value:.0f} and the ADC."
        )
    return warnings
