"""Empty the outbox. What fails stays in it, and is tried again for as long as it takes."""

import logging
from pathlib import Path

import pydicom
from pydicom.errors import InvalidDicomError

from prostate_node.dicom_node.ledger import Ledger
from prostate_node.dicom_node.sender import store
from prostate_node.dicom_node.settings import Destination

log = logging.getLogger(__name__)


def deliver(ledger: Ledger, data_dir: Path, destination: Destination, calling: str) -> None:
    objects = {}
    for row in ledger.deliveries_due(destination.name):
        try:
            objects[row] = pydicom.dcmread(data_dir / row.file)
        except (OSError, InvalidDicomError):
            ledger.note_delivery(row, f"{row.file} is missing or damaged")
    if not objects:
        return
    errors = store(list(objects.values()), destination, calling=calling)
    outcomes = set()
    for row, error in zip(objects, errors, strict=True):
        ledger.note_delivery(row, error)
        outcomes.add((row.study, error))
    for study, error in outcomes:
        if error:
            log.warning("Study %s: not delivered to %s: %s", study, destination.name, error)
        else:
            log.info("Study %s: results stored in %s", study, destination.name)
