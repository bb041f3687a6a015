"""Delete images, results and identity once they are old, and every result has been delivered."""

import logging
import threading

from prostate_node.dicom_node.settings import RetentionSettings
from prostate_node.dicom_node.state.purges import Purge
from prostate_node.dicom_node.state.store import Store

log = logging.getLogger(__name__)

DAY_S = 24 * 3600


def sweep_every_s(settings: RetentionSettings) -> float:
    return min(max(settings.days * DAY_S / 10, 1), 3600)


def sweep(settings: RetentionSettings, store: Store, filing: threading.Lock) -> None:
    age_s = settings.days * DAY_S
    expired = store.purges.expired(age_s)
    kept = sum(not purge(store, filing, study, store.purges.if_expired(age_s)) for study in expired)
    if kept < len(expired):
        store.database.erase_deleted()
    if kept:
        awaited = ", ".join(store.outbox.undelivered())
        log.warning("%d studies are kept past their time, as results await %s", kept, awaited)
    store.audit.delete_older(settings.audit_days * DAY_S)


def purge(store: Store, filing: threading.Lock, study: str, how: Purge) -> bool:
    """`filing` keeps an image from arriving in a folder that is about to go."""
    with store.spool.scratch() as scratch, filing:
        if not store.purges.begin(study, how):
            return False
        store.spool.discard(study, scratch)
        store.purges.end(study)
    store.audit.record("deleted", study=study)
    return True
