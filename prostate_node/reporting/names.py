"""The files in a study's results folder."""

from pathlib import Path
from typing import Any

RECORD = "findings.json"
PICTURE = "overview.png"
PDF = "report.pdf"
ZONES, LESIONS = "zones.nii.gz", "lesions.nii.gz"
# In the order to send them: a report after the segmentations that it cites.
DICOM = ("gland.dcm", "zones.dcm", "lesions.dcm", "report.dcm")

Record = dict[str, Any]
"""What findings.json holds."""


def clear_results(folder: Path) -> None:
    """Remove an earlier run's results, which could pass for this one's, and nothing else."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (RECORD, PICTURE, PDF, ZONES, LESIONS, *DICOM):
        (folder / name).unlink(missing_ok=True)
