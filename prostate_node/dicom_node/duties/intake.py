"""Take an image in, within the limits, so that it cannot be lost."""

import threading

from prostate_node.dicom_node.network.received import Received, Refused
from prostate_node.dicom_node.network.wire import too_large
from prostate_node.dicom_node.settings import Settings
from prostate_node.dicom_node.state.ledger import Arrived, Ledger
from prostate_node.dicom_node.state.spool import Spool, place, sync
from prostate_node.dicom_node.state.tables import Priority
from prostate_node.pipeline.dicom.frames import MR_CLASSES


class Intake:
    def __init__(self, settings: Settings, spool: Spool, ledger: Ledger) -> None:
        self._limits, self._quiet_s = settings.limits, settings.studies.quiet_s
        self._spool, self._ledger = spool, ledger
        self.filing = threading.Lock()
        """Held while a study's folder and its row are changed together."""

    def keep(self, received: Received) -> None:
        """Once this returns, the image and the fact that it awaits analysis are on the disk."""
        study, study_date = received.study, received.identity["study_date"]
        priority = Priority.of(study_date, pulled=False)
        if received.sop_class_uid not in MR_CLASSES:
            # Of no use here. Our own results, forwarded back, thus start nothing.
            self._ledger.enter(study, priority, self._quiet_s)
            return
        self._check(received)
        path = self._spool.image(study, received.sop_instance_uid)
        with self._spool.staged(received.file) as staged, self.filing:
            # The row comes first, so that a crash leaves no file that retention knows nothing of.
            image = Arrived(study, received.sender, priority, received.identity)
            room = None if path.exists() else self._limits.study_images
            if not self._ledger.note_image(image, self._quiet_s, room):
                raise Refused(f"its study has limits.study_images already, {room}")
            place(staged, path)
        sync(path.parent)

    def _check(self, received: Received) -> None:
        limits = self._limits
        if sum(map(len, received.file)) > limits.object_mb * 2**20:
            raise Refused(too_large(limits.object_mb))
        if received.pixels > limits.megapixels * 1e6:
            raise Refused(f"it has more than limits.megapixels, {limits.megapixels:g}")
        if self._spool.is_full():
            raise Refused("the disk is nearly full")
