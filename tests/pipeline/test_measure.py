import numpy as np
import pytest

from prostate_node.pipeline.anatomy import Anatomy
from prostate_node.pipeline.findings import Diameters
from prostate_node.pipeline.geometry import Grid, Volume
from prostate_node.pipeline.measure import measure_gland, measure_lesion
from prostate_node.pipeline.models.preprocessing import Zone

# All of it lies well to the left of x = 0.
GRID = Grid((11, 40, 60), np.array([3, 1, 0.5]), np.eye(3)[::-1], np.array([100.0, 0, 0]))


@pytest.fixture
def anatomy():
    zones = np.zeros(GRID.shape_zyx, np.uint8)
    zones[1:10, 5:25, 10:50] = Zone.TRANSITION
    zones[1:10, 25:35, 10:50] = Zone.PERIPHERAL
    return Anatomy(Volume(zones, GRID), Volume(zones, GRID))


def lesion_at(box, anatomy):
    mask = np.zeros(GRID.shape_zyx, bool)
    mask[box] = True
    return measure_lesion(1, 0.9, Volume(mask, GRID), np.where(mask, 700.0, 1500.0), anatomy)


def test_a_box_shaped_gland(anatomy):
    gland = measure_gland(anatomy)
    assert (gland.volume_ml, gland.peripheral_ml, gland.transition_ml) == pytest.approx(
        (16.2, 5.4, 10.8)
    )
    assert gland.diameters_mm == Diameters(right_left=20, antero_posterior=30, supero_inferior=27)


def test_a_box_shaped_lesion(anatomy):
    lesion = lesion_at(np.s_[1:3, 27:32, 12:20], anatomy)
    assert lesion.volume_ml == pytest.approx(0.12)
    assert lesion.diameters_mm == Diameters(right_left=4, antero_posterior=5, supero_inferior=6)
    assert lesion.centroid_lps_mm == pytest.approx((107.75, 29, 4.5))
    assert (lesion.mean_adc_um2_s, lesion.zone) == (700, Zone.PERIPHERAL)
    assert (lesion.side, lesion.sextants) == ("right", (("right", "inferior"),))


def test_sextants_come_in_order_of_their_share(anatomy):
    lesion = lesion_at(np.s_[6:9, 10:15, 29:40], anatomy)
    assert (lesion.side, lesion.zone) == ("left", Zone.TRANSITION)
    assert lesion.sextants == (
        ("left", "superior"),
        ("left", "middle"),
        ("right", "superior"),
        ("right", "middle"),
    )


def test_a_lesion_outside_the_gland_takes_the_nearest_zone(anatomy):
    assert lesion_at(np.s_[4:6, 35:38, 20:24], anatomy).zone == Zone.PERIPHERAL
