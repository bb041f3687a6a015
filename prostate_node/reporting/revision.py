"""Which of a study's results these are. The same analysis gets the same UIDs; another, new ones."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import pydicom
from pydicom.dataset import Dataset
from pydicom.errors import InvalidDicomError
from pydicom.uid import UID, generate_uid

from prostate_node.reporting.names import RECORD, Record, dicom_files, series_of


@dataclass(frozen=True)
class Reference:
    """One of our objects."""

    series_number: int
    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str

    @classmethod
    def to(cls, result: Dataset) -> Self:
        uids = result.SeriesInstanceUID, result.SOPClassUID, result.SOPInstanceUID
        return cls(int(result.SeriesNumber), *map(str, uids))


@dataclass(frozen=True)
class Revision:
    analysis_id: str
    """A hash of all that the results say."""
    number: int
    issued_at: datetime
    replaces: tuple[Reference, ...] = ()
    """The first object of each series of the revision before."""

    def uid(self, *name: object) -> UID:
        return generate_uid(entropy_srcs=[repr((self.analysis_id, self.number, name))])

    def as_record(self) -> Record:
        return {
            "analysis_id": self.analysis_id,
            "revision": self.number,
            "issued_at": self.issued_at.isoformat(timespec="seconds"),
            "replaces": [asdict(reference) for reference in self.replaces],
        }


def next_revision(analysis_id: str, earlier: Path, last_sent: int) -> Revision:
    """After the results in `earlier` or, where those are gone, after revision `last_sent`."""
    now = datetime.now().astimezone()
    try:
        record = json.loads((earlier / RECORD).read_bytes())
        objects = _first_of_each_series(earlier)
    except (OSError, ValueError, InvalidDicomError):
        record = None
    if not record:
        return Revision(analysis_id, last_sent + 1, now)
    number = record.get("revision", 1)
    replaced = tuple(Reference(**reference) for reference in record.get("replaces", []))
    if record.get("analysis_id") == analysis_id:
        return Revision(analysis_id, number, datetime.fromisoformat(record["issued_at"]), replaced)
    # A revision that made no DICOM object was never seen, and leaves its number free.
    return Revision(analysis_id, number + bool(objects), now, objects or replaced)


def _first_of_each_series(folder: Path) -> tuple[Reference, ...]:
    files = {series_of(file): file for file in reversed(dicom_files(folder))}
    headers = (pydicom.dcmread(file, stop_before_pixels=True) for file in reversed(files.values()))
    return tuple(map(Reference.to, headers))
