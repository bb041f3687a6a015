"""Delete images, results and PSA once they are old, and every result has been delivered."""

import logging
import threading

from prostate_node.dicom_node.settings import RetentionSettings
from prostate_node.dicom_node.state.store import Store

log = logging.getLogger(__name__)

DAY_S = 24 * 3600


def sweep_every_s(settings: RetentionSettings) -> float:
    return min(max(settings.days * DAY_S / 10, 1), 3600)


def sweep(settings: RetentionSettings, store: Store, filing: threading.Lock) -> None:
    """`filing` keeps an image from arriving in a folder that is about to go."""
    age_s, kept = settings.days * DAY_S, 0
    for study in store.ledger.expired(age_s):
        with store.spool.bin() as bin_, filing:
            if not store.ledger.note_purging(study.key, age_s):
                kept += 1
                continue
            store.spool.discard(study.key, bin_)
            store.ledger.note_purged(study.key)
        store.audit.record("deleted", study=study.key)
    if kept:
        awaited = ", ".join(store.outbox.undelivered())
        log.warning("%d studies are kept past their time, as results await %s", kept, awaited)
    store.audit.delete_older(settings.audit_days * DAY_S)
