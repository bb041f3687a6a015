"""A synthetic male pelvis, drawn from ellipsoids, with known zones and lesions.

No model trains on it: it stands in for a patient in the demo and the tests.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from prostate_node.pipeline.geometry import Array, Grid, Volume
from prostate_node.pipeline.models.preprocessing import Zone

Triple = tuple[float, float, float]

# Off x = 0, as real glands are, so that a side read from the sign of x comes out wrong.
GLAND_CENTRE_LPS_MM = (25.0, 10.0, -20.0)
B_VALUES = (50, 800, 1400)


@dataclass(frozen=True)
class Tissue:
    t2: float
    adc_um2_s: float
    b0: float
    texture: float = 0.08


FAT = Tissue(t2=520, adc_um2_s=300, b0=30, texture=0.14)
MUSCLE = Tissue(t2=85, adc_um2_s=1200, b0=130, texture=0.2)
MARROW = Tissue(t2=380, adc_um2_s=400, b0=50)
CORTEX = Tissue(t2=30, adc_um2_s=0, b0=0)
URINE = Tissue(t2=900, adc_um2_s=2900, b0=1300, texture=0.02)
WALL = Tissue(t2=150, adc_um2_s=1300, b0=300, texture=0.2)
GAS = Tissue(t2=25, adc_um2_s=0, b0=0, texture=0.4)
PERIPHERAL = Tissue(t2=580, adc_um2_s=1700, b0=900, texture=0.13)
TRANSITION = Tissue(t2=300, adc_um2_s=1350, b0=620, texture=0.26)
CAPSULE = Tissue(t2=170, adc_um2_s=1350, b0=480, texture=0.2)
CANCER = Tissue(t2=200, adc_um2_s=720, b0=580, texture=0.08)


@dataclass(frozen=True)
class Tumour:
    offset_lps_mm: Triple = (-13, 13, 0)
    """From the gland's centre. The default is in the right peripheral zone."""
    radii_lps_mm: Triple = (8, 6, 7)


@dataclass(frozen=True)
class Phantom:
    t2: Volume
    adc_um2_s: Volume
    weighted: dict[int, Volume]
    zones: Volume
    lesions: Volume


def make_phantom(tumours: Sequence[Tumour] = (Tumour(),), *, seed: int = 0) -> Phantom:
    rng = np.random.default_rng(seed)
    fine = Grid.centred(
        GLAND_CENTRE_LPS_MM,
        shape_zyx=(22, 256, 256),
        spacing_zyx_mm=(3, 0.625, 0.625),
        axes_zyx=np.eye(3)[::-1],
    )
    canvas = _Canvas(fine, rng)
    _draw_pelvis(canvas)
    zones = _draw_gland(canvas)
    lesions = np.zeros(fine.shape_zyx, np.uint8)
    for number, tumour in enumerate(tumours, 1):
        lesions[canvas.ellipsoid(tumour.offset_lps_mm, tumour.radii_lps_mm) & (zones > 0)] = number
    canvas.paint(lesions > 0, CANCER)

    coarse = Grid.centred(
        GLAND_CENTRE_LPS_MM,
        shape_zyx=(22, 128, 128),
        spacing_zyx_mm=(3, 1.25, 1.25),
        axes_zyx=fine.axes_zyx,
    )

    def scanned(signal: Array, grid: Grid, blur_mm: float, noise: float) -> Volume:
        shrink = fine.shape_zyx[1] // grid.shape_zyx[1]
        blurred = ndimage.gaussian_filter(signal, blur_mm / fine.spacing_zyx_mm[1], axes=(1, 2))
        sampled = blurred.reshape(22, grid.shape_zyx[1], shrink, -1, shrink).mean((2, 4))
        return Volume(np.abs(sampled + noise * rng.standard_normal(sampled.shape)), grid)

    t2, adc, b0 = canvas.maps
    weighted = {b: scanned(b0 * np.exp(-b * 1e-6 * adc), coarse, 0.9, 4) for b in B_VALUES}
    return Phantom(
        t2=scanned(t2, fine, 0.55, 16),
        adc_um2_s=scanned(adc, coarse, 0.9, 40),
        weighted=weighted,
        zones=Volume(zones, fine),
        lesions=Volume(lesions, fine),
    )


class _Canvas:
    def __init__(self, grid: Grid, rng: np.random.Generator) -> None:
        def noise(sigma_zyx: Triple) -> Array:
            field = ndimage.gaussian_filter(
                rng.standard_normal(grid.shape_zyx, np.float32), sigma_zyx
            )
            return np.asarray(field / field.std())

        z, y, x = (
            ((index - (size - 1) / 2) * mm).astype(np.float32)
            for index, size, mm in zip(
                np.indices(grid.shape_zyx, sparse=True),
                grid.shape_zyx,
                grid.spacing_zyx_mm,
                strict=True,
            )
        )
        self._lps_mm = (x + 0.6 * noise((1.5, 8, 8)), y + 0.6 * noise((1.5, 8, 8)), z)
        self._texture = 0.75 * noise((0.4, 1.3, 1.3)) + 0.65 * noise((0.7, 3.5, 3.5))
        self.maps = np.zeros((3, *grid.shape_zyx), np.float32)

    def ellipsoid(self, centre: Triple, radii: Triple, grow_mm: float = 0) -> Array:
        terms = zip(self._lps_mm, centre, radii, strict=True)
        return np.asarray(sum(((axis - c) / (r + grow_mm)) ** 2 for axis, c, r in terms) <= 1)

    def paint(self, where: Array, tissue: Tissue) -> None:
        variation = np.exp(tissue.texture * self._texture[where])
        self.maps[:, where] = [
            tissue.t2 * variation,
            tissue.adc_um2_s * variation**0.35,
            tissue.b0 * variation**0.5,
        ]

    def organ(self, centre: Triple, radii: Triple, inside: Tissue, wall: Tissue, mm: float) -> None:
        self.paint(self.ellipsoid(centre, radii, mm), wall)
        self.paint(self.ellipsoid(centre, radii), inside)


def _draw_pelvis(canvas: _Canvas) -> None:
    canvas.paint(canvas.ellipsoid((0, 0, 0), (999, 999, 999)), FAT)
    for side in (-1, 1):
        canvas.paint(canvas.ellipsoid((side * 58, 82, 0), (48, 20, 200)), MUSCLE)  # gluteus
        canvas.paint(canvas.ellipsoid((side * 52, -58, -20), (32, 17, 60)), MUSCLE)  # adductors
        canvas.paint(canvas.ellipsoid((side * 48, 6, 0), (12, 44, 90)), MUSCLE)  # obturator
        canvas.paint(canvas.ellipsoid((side * 28, 14, -20), (4, 36, 26)), MUSCLE)  # levator
        canvas.paint(canvas.ellipsoid((side * 16, 6, -33), (5, 30, 12)), MUSCLE)
        canvas.organ((side * 78, -4, 12), (17, 22, 40), MARROW, CORTEX, 3)  # hip
        canvas.organ((side * 16, -43, -6), (13, 7, 26), MARROW, CORTEX, 2)  # pubis
        canvas.organ((side * 15, 20, 29), (11, 5, 8), PERIPHERAL, WALL, 1)  # seminal vesicle
    canvas.organ((0, 37, 5), (11, 9, 70), GAS, WALL, 4)  # rectum
    canvas.organ((0, -14, 44), (30, 24, 22), URINE, WALL, 4)  # bladder
    canvas.organ((0, 0, -30), (2, 2, 14), TRANSITION, WALL, 4)  # urethra


def _draw_gland(canvas: _Canvas) -> Array:
    outer, inner = ((0, 1, 0), (25, 20, 22)), ((0, -4, 3), (18, 14, 18))
    gland = canvas.ellipsoid(*outer)
    transition = canvas.ellipsoid(*inner, grow_mm=1) & gland
    canvas.organ(*outer, PERIPHERAL, CAPSULE, 0.8)
    canvas.paint(transition, CAPSULE)
    canvas.paint(canvas.ellipsoid(*inner), TRANSITION)
    canvas.paint(canvas.ellipsoid((0, -17, 2), (10, 3.5, 16)) & gland, WALL)  # anterior stroma
    canvas.paint(canvas.ellipsoid((0, -1, 0), (1.5, 3, 20)), PERIPHERAL)  # urethra
    return (gland * np.where(transition, Zone.TRANSITION, Zone.PERIPHERAL)).astype(np.uint8)
