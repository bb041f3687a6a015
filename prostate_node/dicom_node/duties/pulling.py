"""Fetch studies from one source, look there for new ones, and have it confirm what it pushed."""

import logging
from collections.abc import Callable
from datetime import date, timedelta

import pydicom

from prostate_node.dicom_node.duties.outage import Outage
from prostate_node.dicom_node.network.queries import find_between, find_contents
from prostate_node.dicom_node.network.received import Keep
from prostate_node.dicom_node.network.remote import ClassRefused, Failure, Remote, Unreachable
from prostate_node.dicom_node.settings import Source
from prostate_node.dicom_node.state.store import Store
from prostate_node.dicom_node.state.tables import PullRow

log = logging.getLogger(__name__)

POLLED_DAYS = 7  # So that what came during an outage is still found.
# A backlog is fetched no faster than it is analysed, and leaves room on the disk for new studies.
BACKLOG_AHEAD, BACKLOG_RESERVES = 16, 5
# A sender with an association for each image is not asked between each two.
SETTLE_S = 0.5


class Puller:
    def __init__(
        self,
        source: Source,
        remote: Remote,
        store: Store,
        keep: Keep,
        pushed: Callable[[], set[str]],
    ) -> None:
        """`pushed` gives the studies that are coming through the listener."""
        self._pushed = pushed
        self._source, self._remote, self._store, self._keep = source, remote, store, keep
        self._outage = Outage(store.database.now)
        self._asked: set[tuple[str, int]] = set()
        self.in_transit: set[str] = set()

    def poll(self) -> None:
        today = date.today()  # noqa: DTZ011 - a study's date is local too
        try:
            found = find_between(self._remote, today - timedelta(POLLED_DAYS), today)
        except Failure as error:
            log.warning("%s cannot be searched: %s", self._source.name, error)
            return
        wanted = [(s.study_date, s.uid) for s in found if s.is_wanted(self._source.descriptions)]
        self._store.pulls.request(self._source.name, wanted, again=False)

    def fetch(self, *, backlog: bool) -> None:
        """The backlog has a thread of its own, so that a current study never waits for it."""
        pulls, name = self._store.pulls, self._source.name
        while not self._outage.is_pausing and (pull := pulls.next(name, backlog=backlog)):
            if self._store.spool.is_full(BACKLOG_RESERVES if backlog else 1):
                pulls.note_outage(name, "it waits for room on the disk")
                log.warning("Pulls from %s wait for room on the disk", name)
                return
            if backlog and pulls.queued_backlog() >= BACKLOG_AHEAD:
                return
            self.in_transit.add(pull.study)
            try:
                self._fetch(pull)
            except (Unreachable, ClassRefused) as error:
                pulls.note_outage(name, str(error))
                if self._outage.note():
                    self._store.timeline.warn(pull.study, f"not pulled from {name}: {error}")
            else:
                self._outage.end()
            finally:
                self.in_transit.discard(pull.study)

    def confirm(self) -> None:
        """A study whose sender has no more MR images than we do need not wait to be quiet."""
        ledger, title = self._store.ledger, self._source.ae_title
        quiet = {
            (study.key, study.changes)
            for study in ledger.receiving()
            if title in study.senders and ledger.quiet_s(study) >= SETTLE_S
        }
        self._asked &= quiet
        for study, changes in quiet - self._asked:
            if study not in self._pushed() and (images := self._store.spool.images(study)):
                self._asked.add((study, changes))
                uid = pydicom.dcmread(images[0], stop_before_pixels=True).StudyInstanceUID
                try:
                    if find_contents(self._remote, uid).images == len(images):
                        ledger.note_confirmed(study, changes)
                except Failure as error:
                    log.warning("%s cannot confirm what it sent: %s", self._source.name, error)

    def _fetch(self, pull: PullRow) -> None:
        ledger, pulls, contents = self._store.ledger, self._store.pulls, None
        try:
            contents = find_contents(self._remote, pull.study_uid)
            if not contents.series:
                raise Failure("the source lists no MR series in it")
            if contents.digest != ledger.study(pull.study).pulled:
                self._remote.retrieve(pull.study_uid, list(contents.series), self._keep)
                self._note_arrival(pull)
        except (Unreachable, ClassRefused):
            raise
        except Failure as error:
            self._store.timeline.warn(pull.study, f"not pulled from {pull.source}: {error}")
            pulls.note_failed(pull, str(error), contents.digest if contents else None)
        else:
            pulls.note_pulled(pull, contents.digest)

    def _note_arrival(self, pull: PullRow) -> None:
        """A study of today may still be on the scanner. An older one has all that it will have."""
        study = self._store.ledger.study(pull.study)
        if not study.changes:
            raise Failure("the source reported success, but no image came here")
        self._store.audit.record("pulled", study=pull.study, source=pull.source)
        self._store.ledger.note_confirmed(pull.study, study.changes, final=pull.backlog)
        self._store.timeline.note(pull.study, f"pulled from {pull.source}")
