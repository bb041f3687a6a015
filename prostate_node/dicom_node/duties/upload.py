"""Take in the MR images of a zip, as if they had been pushed."""

from pathlib import Path
from zipfile import BadZipFile
from zlib import error as BadDeflate

from prostate_node.dicom_node.network.received import CANNOT_UNDERSTAND, Keep, Refused, describe
from prostate_node.dicom_node.network.wire import too_large
from prostate_node.dicom_node.settings import UPLOAD, Limits
from prostate_node.pipeline.dicom.files import open_files, size_of
from prostate_node.pipeline.dicom.frames import MR_CLASSES
from prostate_node.pipeline.errors import UsageError


def take_zip(archive: Path, keep: Keep, limits: Limits, studies: set[str]) -> None:
    """Each study is added to `studies` as its first image is taken."""
    with open_files(archive) as files:
        for file in files:
            try:
                if size_of(file) > limits.object_mb * 2**20:
                    raise Refused(too_large(limits.object_mb))
                received = describe(UPLOAD, file.read_bytes())
                if received.sop_class_uid in MR_CLASSES:
                    studies.add(received.study)
                    keep(received)
            except Refused as refusal:
                if refusal.status != CANNOT_UNDERSTAND:  # Exports hold viewers and notes too.
                    raise UsageError(f"An image was refused: {refusal}.") from refusal
            except (BadZipFile, BadDeflate, NotImplementedError) as error:
                raise UsageError("The zip is damaged, or packed in an unknown way.") from error
    if not studies:
        raise UsageError("The zip holds no MR images.")
