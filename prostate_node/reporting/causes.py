"""Why results are withdrawn."""

from enum import StrEnum


class Cause(StrEnum):
    REPLACED = "replaced"
    POOR_IMAGES = "poor_images"
    WRONG_PATIENT = "wrong_patient"
    PATIENT_CHANGED = "patient_changed"
    IMAGES_MOVED = "images_moved"

    @property
    def sentence(self) -> str:
        """It may be read in the wrong patient's record, so it names no one."""
        return _SENTENCES[self]

    @property
    def doubts_patient(self) -> bool:
        return self not in (Cause.REPLACED, Cause.POOR_IMAGES)


_SENTENCES = {
    Cause.REPLACED: "Replaced by a newer analysis.",
    Cause.POOR_IMAGES: "The PACS has rejected images of this study for their quality.",
    Cause.WRONG_PATIENT: (
        "The PACS has rejected images of this study. They may be of another patient."
    ),
    Cause.PATIENT_CHANGED: (
        "The images of this study have come again with another patient name, ID or birth date."
    ),
    Cause.IMAGES_MOVED: "The images of this study have been moved to another patient.",
}
