"""Empty the outbox. What fails stays in it, and is tried again for as long as it takes."""

import logging
from pathlib import Path

import pydicom
from pydicom.errors import InvalidDicomError

from prostate_node.dicom_node.ledger import Ledger
from prostate_node.dicom_node.sender import store
from prostate_node.dicom_node.settings import Destination
from prostate_node.dicom_node.spool import make_durable
from prostate_node.pipeline.keys import key_of
from prostate_node.reporting.names import WITHDRAWAL
from prostate_node.reporting.withdrawal import make_withdrawal

log = logging.getLogger(__name__)

DEFER_BYTES = 2**16  # Pixels are read only once the destination has answered.


def deliver(ledger: Ledger, data_dir: Path, destination: Destination, calling: str) -> None:
    if destination.withdraw:
        _withdraw_replaced(ledger, data_dir, destination)
    objects = {}
    for row in ledger.deliveries_due(destination.name):
        try:
            objects[row] = pydicom.dcmread(data_dir / row.file, defer_size=DEFER_BYTES)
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


def _withdraw_replaced(ledger: Ledger, data_dir: Path, destination: Destination) -> None:
    replaced = ledger.to_withdraw(destination.name)
    for study in {row.study for row in replaced}:
        rows, headers, note_file = [row for row in replaced if row.study == study], {}, None
        for path in (data_dir / row.file for row in rows):
            try:
                headers[path] = pydicom.dcmread(path, stop_before_pixels=True)
            except (OSError, InvalidDicomError):
                log.warning("Study %s: %s is gone, and cannot be withdrawn", study, path.name)
        if headers:
            note = make_withdrawal(list(headers.values()))
            name = f"{WITHDRAWAL.stem}-{key_of(destination.name + note.SOPInstanceUID)}.dcm"
            path = next(iter(headers)).with_name(name)
            note.save_as(path, enforce_file_format=True)
            make_durable(path.parent)
            note_file = str(path.relative_to(data_dir))
        ledger.note_withdrawn(rows, note_file)
