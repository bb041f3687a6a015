"""Find out whether a study has been merged into another patient's, under new UIDs."""

import json
import time
from collections.abc import Callable
from contextlib import closing, suppress

from prostate_node.dicom_node.lifecycle import MovedToOtherStudy, Study
from prostate_node.dicom_node.network.connect import connect
from prostate_node.dicom_node.network.queries import find_contents
from prostate_node.dicom_node.network.remote import Failure
from prostate_node.dicom_node.settings import Peer, Settings
from prostate_node.dicom_node.state.store import Store
from prostate_node.reporting.names import RECORD

FIRST_PAUSE_S, LONGEST_PAUSE_S = 2, 3600


class MergeWatcher:
    """The same images under two patients may be a research copy, or a test.

    They have been moved only if an archive holds the copy, and no longer the original. As that
    may be deleted later, archives are asked again for as long as the study is kept.
    """

    def __init__(self, store: Store, settings: Callable[[], Settings]) -> None:
        self._store, self._settings = store, settings
        self._pauses: dict[str, tuple[float, float]] = {}

    def run(self) -> None:
        copied = self._store.studies.copied()
        self._pauses = {s.key: self._pauses.get(s.key, (0, FIRST_PAUSE_S)) for s in copied}
        for study in copied:
            until, pause_s = self._pauses[study.key]
            if time.monotonic() >= until:
                self._pauses[study.key] = (
                    time.monotonic() + pause_s,
                    min(2 * pause_s, LONGEST_PAUSE_S),
                )
                if self._has_moved(study):
                    self._store.studies.apply(study.key, MovedToOtherStudy())
                    self._store.audit.record("moved", study=study.key, to=study.copied_to)

    def _has_moved(self, study: Study) -> bool:
        copy, settings = self._store.studies.get(str(study.copied_to)), self._settings()
        old_uid, new_uid = self._uid_of(study), self._uid_of(copy)
        if not (old_uid and new_uid):
            return False
        # Only the archive that sent both can tell: a research archive never had the original.
        senders = set(study.senders) & set(copy.senders)
        peers: list[Peer] = [*settings.sources, *settings.destinations]
        for peer in (peer for peer in peers if (peer.ae_title or peer.name) in senders):
            with suppress(Failure), closing(connect(peer, settings)) as remote:
                is_gone = not find_contents(remote, old_uid).series
                return is_gone and bool(find_contents(remote, new_uid).series)
        return False

    def _uid_of(self, study: Study) -> str | None:
        folder = self._store.spool.results(study.results_folder)
        if not (folder and (folder / RECORD).exists()):
            return None
        uid: str | None = json.loads((folder / RECORD).read_bytes())["study_instance_uid"]
        return uid
