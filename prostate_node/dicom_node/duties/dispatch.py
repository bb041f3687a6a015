"""Hand quiet studies to the job queue, and see that none is lost there."""

import time
from collections.abc import Callable

from prostate_node.dicom_node.settings import StudySettings
from prostate_node.dicom_node.state.ledger import Ledger
from prostate_node.dicom_node.work.jobs import Jobs, job_name
from prostate_node.dicom_node.work.messages import CRASHED, Report
from prostate_node.pipeline.completeness import Completeness

REVIEW_EVERY_S = 5
LEAST_HOLD_S = 60


class Dispatcher:
    def __init__(
        self, waits: StudySettings, ledger: Ledger, jobs: Jobs, in_transit: Callable[[], set[str]]
    ) -> None:
        self._deadline_s = waits.wait_s(Completeness.LACKING)
        self._ledger, self._jobs, self._in_transit = ledger, jobs, in_transit
        self._review_at = 0.0

    def run(self) -> None:
        due, in_transit = self._ledger.due(), self._in_transit()
        for study in due:
            # A sender may hold its association open for good, so that too has a deadline.
            held = study.key in in_transit and (
                self._ledger.quiet_s(study) < max(self._deadline_s, LEAST_HOLD_S)
            )
            if not held and self._ledger.note_queued(study.key, study.changes):
                self._jobs.enqueue(study.key, study.changes, study.priority)
        if time.monotonic() > self._review_at:
            self._review()
            self._review_at = time.monotonic() + REVIEW_EVERY_S

    def _review(self) -> None:
        """The ledger is the truth. A crash, a full disk or a restored backup can cost a job."""
        busy, unfinished = self._ledger.busy(), self._jobs.unfinished()
        for study in busy:
            if job_name(study.key, study.queued) not in unfinished:
                # This does nothing if the job has ended well since `busy` was read.
                self._jobs.finish(study.key, study.queued, Report(CRASHED, "Its job was cut off."))
        self._jobs.forget_finished()
