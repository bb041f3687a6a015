"""Turn stacks into scans, computing what the scanner did not send."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from prostate_node.pipeline.dicom.pixels import read_pixels
from prostate_node.pipeline.dicom.stacks import Stack
from prostate_node.pipeline.exam import Scan
from prostate_node.pipeline.geometry import Array

# Above this the signal no longer falls as one exponential (PI-RADS v2.1 fits up to 1,000).
MAX_FIT_B_VALUE = 1000
MIN_FIT_SPAN = 300


def plain_scan(stack: Stack) -> Scan:
    frames = stack.latest_frames()
    return Scan(stack.grid, cache(partial(read_pixels, frames)), frames)


def t2_scan(stack: Stack) -> Scan:
    """A segmentation can cite only one series, even where each slice has a UID of its own."""
    scan, series = plain_scan(stack), stack.series
    if all(frame.series.uid == series.uid for frame in scan.frames):
        return scan
    return replace(scan, frames=tuple(replace(frame, series=series) for frame in scan.frames))


def weighted_scan(stack: Stack) -> Scan:
    read = cache(partial(_read_weighted, stack))
    return Scan(stack.grid, read, stack.frames, stack.contrast.b_value)


def fitted_adc(stacks: Sequence[Stack]) -> Scan | None:
    """An ADC map in µm²/s from acquired DWI on one grid, if their b-values allow a fit."""
    by_b = {s.contrast.b_value: s for s in stacks if s.contrast.b_value is not None}
    used = tuple(sorted(b for b in by_b if b <= MAX_FIT_B_VALUE))
    if not used or used[-1] - used[0] < MIN_FIT_SPAN:
        return None
    sources = [by_b[b] for b in used]

    @cache
    def fit() -> Array:
        signals = np.stack([_read_weighted(stack, comparable=True) for stack in sources])
        centred = np.array(used) - np.mean(used)
        logs = np.log(np.maximum(signals, 1e-30))
        adc = -1e6 * np.tensordot(centred / (centred @ centred), logs, 1)
        return np.where(signals.min(0) > 0, np.maximum(adc, 0), 0).astype(np.float32)

    frames = tuple(frame for stack in sources for frame in stack.frames)
    return Scan(sources[0].grid, fit, frames, fitted_to=used)


def _read_weighted(stack: Stack, *, comparable: bool = False) -> Array:
    pixels = np.maximum(read_pixels(stack.frames, comparable=comparable), 0)
    levels = np.split(pixels, np.cumsum([len(frames) for frames in stack.slices[:-1]]))
    if stack.contrast.b_value is None:  # Repeats may be any b-values; the highest is darkest.
        return np.stack([level[level.mean(axis=(1, 2)).argmin()] for level in levels])
    # The geometric mean of the directions is the trace.
    return np.stack([(level ** (1 / len(level))).prod(0) for level in levels])
