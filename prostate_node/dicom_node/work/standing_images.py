"""Which of a study's images still stand, after the PACS has rejected or corrected some."""

from collections.abc import Sequence
from pathlib import Path

from prostate_node.dicom_node.patients import Patient
from prostate_node.dicom_node.rejections import Rejection
from prostate_node.pipeline.dicom.headers import Header


def without_rejected(headers: Sequence[Header], rejections: Sequence[Rejection]) -> list[Header]:
    """A rejected image stays rejected if it is sent again, unless that is for another patient."""
    rejected_for: dict[str, list[Patient]] = {}
    for rejection in rejections:
        for uid in rejection.instance_uids:
            rejected_for.setdefault(uid, []).append(rejection.patient)

    def stands(header: Header) -> bool:
        patients = rejected_for.get(header.sop_instance_uid, [])
        return all(_is_of_another(header, patient) for patient in patients)

    return list(filter(stands, headers))


def split_by_patient(
    headers: Sequence[Header], patient: Patient
) -> tuple[list[Header], list[Header]]:
    """This patient's images, and those of any other."""
    own: list[Header] = []
    others: list[Header] = []
    for header in headers:
        (others if _is_of_another(header, patient) else own).append(header)
    return own, others


def all_came_before(earlier: Sequence[Header], later: Sequence[Header]) -> bool:
    return max(map(_written_ns, earlier)) <= min(map(_written_ns, later))


def _is_of_another(header: Header, patient: Patient) -> bool:
    is_known = bool(header.identity)
    return is_known and patient.differs_from(Patient.of(header.study_uid, header.identity))


def _written_ns(header: Header) -> int:
    assert isinstance(header.file, Path)
    return header.file.stat().st_mtime_ns
