"""All that must travel with a network's weights for them to be used as they were trained."""

from dataclasses import dataclass

import numpy as np

from prostate_node.pipeline.geometry import Array, Grid

# Slices this far apart are used as acquired: interpolating between thick slices blurs the
# capsule, and the networks train across the whole range.
NATIVE_SLICE_SPACING_MM = (2.4, 4.6)


@dataclass(frozen=True)
class Architecture:
    channels: int
    classes: int
    widths: tuple[int, ...]


@dataclass(frozen=True)
class Sampling:
    pixel_mm: float
    slice_mm: float

    def grid_around(self, t2: Grid, centre_lps_mm: Array, size_zyx_mm: Array) -> Grid:
        """An upright grid of about that size, whose slices lie within the T2's."""
        thinnest, thickest = NATIVE_SLICE_SPACING_MM
        native_mm = t2.spacing_zyx_mm[0]
        slice_mm = native_mm if thinnest <= native_mm <= thickest else self.slice_mm
        axes = t2.upright_axes_zyx
        count = max(1, round(t2.extent_zyx_mm[0] / slice_mm))
        height_mm = (centre_lps_mm - t2.centre_lps_mm) @ axes[0]
        above_mm = (np.arange(count) - (count - 1) / 2) * slice_mm - height_mm
        above_mm = above_mm[np.abs(above_mm) <= max(size_zyx_mm[0], slice_mm) / 2]
        return Grid.centred(
            centre_lps_mm + above_mm.mean() * axes[0],
            shape_zyx=[len(above_mm), *np.round(size_zyx_mm[1:] / self.pixel_mm)],
            spacing_zyx_mm=[slice_mm, self.pixel_mm, self.pixel_mm],
            axes_zyx=axes,
        )


@dataclass(frozen=True)
class Plan:
    architecture: Architecture
    sampling: Sampling
    threshold: float
