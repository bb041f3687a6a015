"""Mark and measure lesions in the diffusion images around the gland."""

import numpy as np
from scipy import ndimage

from prostate_node.pipeline.anatomy import Anatomy
from prostate_node.pipeline.findings import Assessment
from prostate_node.pipeline.geometry import Array, Volume
from prostate_node.pipeline.itk import resample
from prostate_node.pipeline.measure import measure_lesion
from prostate_node.pipeline.models.bundle import Stage
from prostate_node.pipeline.models.preprocessing import lesion_channels
from prostate_node.pipeline.region import Region

# Of 232 significant lesions drawn by PI-CAI's experts, 18 % are under 0.5 mL and none under this.
MIN_LESION_ML = 0.05
# Tumours break through the capsule, and the gland's outline is not exact.
REACH_BEYOND_GLAND_MM = 2
MAX_LESIONS = 255


def assess_lesions(region: Region, anatomy: Anatomy, stage: Stage) -> Assessment:
    channels = lesion_channels(region.adc_um2_s.voxels, region.high_b.voxels, region.zone_shares)
    votes = [network.predict(channels, mirror=True)[1] for network in stage.networks]
    chances = np.mean(votes, axis=0) * region.imaged

    t2_grid = anatomy.zones.grid
    box = t2_grid.box_under(region.high_b.grid)
    grid = t2_grid.crop(box)
    suspicion = Volume(resample(Volume(chances, region.high_b.grid), grid), grid)
    adc_um2_s = resample(region.adc_um2_s, grid)
    parts, ranked = _candidates(suspicion, anatomy.zones.voxels[box] > 0, stage.plan.threshold)

    numbers = np.zeros(t2_grid.shape_zyx, np.uint8)
    lesions = []
    for number, (score, label) in enumerate(ranked[:MAX_LESIONS], 1):
        mask = Volume(parts == label, grid)
        numbers[box][mask.voxels] = number
        lesions.append(measure_lesion(number, score, mask, adc_um2_s, anatomy))
    return Assessment(
        inputs=region.inputs,
        adc_um2_s=region.adc_um2_s,
        high_b=region.high_b,
        mask=Volume(numbers, t2_grid),
        lesions=tuple(lesions),
        mismatch_mm=region.mismatch_mm,
        warnings=region.warnings,
    )


def _candidates(
    suspicion: Volume, gland: Array, threshold: float
) -> tuple[Array, list[tuple[float, int]]]:
    """Connected parts, and the mean suspicion and label of those that count, highest first."""
    marked = suspicion.voxels > threshold
    parts, _ = ndimage.label(marked, np.ones((3, 3, 3)))
    reach = np.round(REACH_BEYOND_GLAND_MM / suspicion.grid.spacing_zyx_mm).astype(int)
    near_gland = ndimage.maximum_filter(gland, 2 * reach + 1)
    sizes = np.bincount(parts[marked])
    sums = np.bincount(parts[marked], suspicion.voxels[marked])
    kept = [
        (float(sums[label] / sizes[label]), int(label))
        for label in np.unique(parts[marked & near_gland])
        if sizes[label] * suspicion.grid.voxel_ml >= MIN_LESION_ML
    ]
    return parts, sorted(kept, reverse=True)
