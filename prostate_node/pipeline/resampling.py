"""Linear interpolation from one grid onto another."""

from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from prostate_node.pipeline.geometry import Array, Grid, Volume
from prostate_node.pipeline.hardware import on_best_device

# Slices count as parallel if they part by less than this, in voxels, across the whole grid.
PARALLEL = 1e-3

_sample = partial(functional.grid_sample, padding_mode="border", align_corners=False)


def resample(volume: Volume, onto: Grid, *, outside: float = 0.0) -> Array:
    """As float32. The voxels at an edge reach half a step beyond their centres."""
    volume = volume.cropped_to(onto, margin_zyx=(4, 2, 2))
    if not (volume.voxels.size and all(onto.shape_zyx)):
        return np.full(onto.shape_zyx, outside, np.float32)
    voxels = volume.voxels.astype(np.float32, order="C")
    thinner = onto.spacing_zyx_mm[0] / volume.grid.spacing_zyx_mm[0]
    if thinner > 1.5:  # Average the slices of a 3D acquisition, as a thick slice would have.
        voxels = ndimage.gaussian_filter1d(voxels, thinner / np.sqrt(12), axis=0)

    def interpolate(device: torch.device) -> Array:
        values = _interpolate(torch.from_numpy(voxels).to(device), volume.grid, onto, outside)
        return values.cpu().numpy()

    return on_best_device(interpolate)


def _interpolate(voxels: Tensor, grid: Grid, onto: Grid, outside: float) -> Tensor:
    """Parallel slices, which nearly all are, share one set of places: that is ten times faster."""
    start, steps = grid.index_steps(onto)
    drift = np.abs(steps * np.array(onto.shape_zyx)[:, None])
    depth = onto.shape_zyx[0]
    if max(*drift[0, 1:], *drift[1:, 0]) > PARALLEL:
        places, beyond = _places(voxels, start, steps, onto.shape_zyx)
        values = _sample(voxels.expand(depth, 1, *voxels.shape), places[:, None])
        return values[:, 0, 0].masked_fill_(beyond, outside)

    heights = (start[0] + steps[0, 0] * np.arange(depth)).round(4)
    within = heights.clip(0, len(voxels) - 1)
    below, above = (voxels[side(within).astype(int).tolist()] for side in (np.floor, np.ceil))
    slices = below.lerp_(above, voxels.new_tensor(within % 1)[:, None, None])
    places, beyond = _places(voxels[0], start[1:], steps[1:, 1:], onto.shape_zyx[1:])
    values = _sample(slices[None], places[None])[0].masked_fill_(beyond, outside)
    values[np.flatnonzero((heights < -0.5) | (heights >= len(voxels) - 0.5)).tolist()] = outside
    return values


def _places(
    source: Tensor, start: Array, steps: Array, shape: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    """Where each new voxel lies in `source`, x first and from -1 to 1; and which lie beyond it."""
    sides = []
    for size, first, along in zip(source.shape, start, steps.T, strict=True):
        counts = np.ix_(*map(range, shape))
        ramps = [2 * step * count / size for step, count in zip(along, counts, strict=True)]
        corner = source.new_tensor((2 * first + 1) / size - 1)
        sides.append(sum(map(source.new_tensor, ramps), corner))
    beyond = sides[0].abs() > 1
    for side in sides[1:]:
        beyond |= side.abs() > 1
    return torch.stack(sides[::-1], -1), beyond
