"""Labelled T2 volumes in nnU-Net's layout."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.geometry import Volume
from prostate_node.pipeline.itk import read_volume
from prostate_node.pipeline.models.preprocessing import Zone

# Public labels that sit beside their image, and the slices to move them by. In these NCI-ISBI
# cases the outline follows the image's edges best one slice further up.
LABEL_SHIFTS = {"Prostate3T-01-0009": 1, "Prostate3T-01-0011": 1, "Prostate3T-01-0020": 1}


@dataclass(frozen=True)
class ZoneCase:
    name: str
    image_path: Path
    label_path: Path

    def read(self) -> tuple[Volume, Volume]:
        """The T2 and its zones."""
        t2, labels = read_volume(self.image_path), read_volume(self.label_path).voxels
        if labels.shape != t2.voxels.shape:
            raise UsageError(f"{self.label_path} is not the same size as its image.")
        if not labels.any() or not np.isin(labels, [0, *Zone]).all():
            raise UsageError(
                f"{self.label_path} must mark 1 (peripheral) and 2 (transition zone) on 0, "
                f"but holds {np.unique(labels)[:10].tolist()}."
            )
        shift = LABEL_SHIFTS.get(self.name, 0)
        labels = np.pad(labels, [(shift, 0), (0, 0), (0, 0)])[: len(labels)]
        return t2, Volume(labels, t2.grid)


def find_zone_cases(folder: Path) -> list[ZoneCase]:
    cases = []
    for image in sorted(folder.glob("imagesTr/[!.]*_0000.*")):
        name, _, suffix = image.name.rpartition("_0000")
        cases.append(ZoneCase(name, image, folder / "labelsTr" / f"{name}{suffix}"))
    if not cases:
        raise UsageError(f"{folder} has no imagesTr/NAME_0000.nii.gz with labelsTr/NAME.nii.gz.")
    return cases
