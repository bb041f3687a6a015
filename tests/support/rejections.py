"""IOCM rejection notes, as a PACS sends them."""

import highdicom as hd
from pydicom.sr.codedict import codes

QUALITY = codes.DCM.RejectedForQualityReasons
PATIENT_SAFETY = codes.DCM.RejectedForPatientSafetyReasons
WRONG_WORKLIST_ENTRY = codes.DCM.IncorrectModalityWorklistEntry
RETENTION = codes.DCM.DataRetentionPolicyExpired


def rejection_note(images, why=PATIENT_SAFETY):
    return hd.ko.KeyObjectSelectionDocument(
        evidence=images,
        content=hd.ko.KeyObjectSelection(why, images),
        series_instance_uid=hd.UID(),
        series_number=999,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="A PACS",
    )


def rejected_by(note):
    return {each.value for each in note.iterall() if each.keyword == "ReferencedSOPInstanceUID"}
