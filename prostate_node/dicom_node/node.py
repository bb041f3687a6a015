"""The service: receive or pull, wait until a study is whole, analyse, deliver, delete."""

import logging
import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from prostate_node.dicom_node.duties import retention
from prostate_node.dicom_node.duties.delivery import Courier, note_commitment
from prostate_node.dicom_node.duties.dispatch import Dispatcher
from prostate_node.dicom_node.duties.intake import Intake
from prostate_node.dicom_node.duties.pulling import Puller
from prostate_node.dicom_node.network.connect import connect
from prostate_node.dicom_node.network.listener import Listener
from prostate_node.dicom_node.network.remote import Remote
from prostate_node.dicom_node.settings import Settings
from prostate_node.dicom_node.state.spool import Spool
from prostate_node.dicom_node.state.store import Store
from prostate_node.dicom_node.timers import Timer, running_timers
from prostate_node.dicom_node.work.worker import working
from prostate_node.pipeline.errors import UsageError

log = logging.getLogger(__name__)

LAST_DELIVERY_S = 10
AWAIT_NODE_S = 60


@dataclass(frozen=True)
class Node:
    port: int
    store: Store


@contextmanager
def running_node(settings: Settings) -> Iterator[Node]:
    """Parts stop in the reverse of this order, so each drains into those that are still there."""
    with ExitStack() as parts:
        parts.enter_context(Spool(settings.data_dir).owned())
        store = parts.enter_context(closing(Store(settings)))
        store.database.adopt_folder()
        store.ledger.resume(settings.studies.quiet_s)
        store.outbox.resume()
        parts.enter_context(_delivering(settings, store))
        jobs = parts.enter_context(working(settings, store, "node"))

        intake = Intake(settings, store.spool, store.ledger)
        listener = parts.enter_context(closing(_listen(settings, store, intake)))
        # Again, as loading the models took a while, in which no sender could get in.
        store.ledger.resume(settings.studies.quiet_s)
        pullers = parts.enter_context(_pulling(settings, store, intake, listener))

        def in_transit() -> set[str]:
            return listener.studies_in_transit().union(*(each.in_transit for each in pullers))

        dispatcher = Dispatcher(settings.studies, store.ledger, jobs, in_transit)
        sweep = partial(retention.sweep, settings.retention, store, intake.filing)
        timers = [Timer(dispatcher.run), Timer(sweep, retention.sweep_every_s(settings.retention))]
        parts.enter_context(running_timers(timers))

        store.audit.record("node started")
        parts.callback(store.audit.record, "node stopping")
        title, host = settings.listener.ae_title, settings.listener.host
        log.info("%s is listening on %s:%d", title, host, listener.port)
        yield Node(listener.port, store)


@contextmanager
def running_worker(settings: Settings) -> Iterator[None]:
    if not settings.database_url:
        raise UsageError("A worker shares a PostgreSQL database with its node: set database_url.")
    name = f"{socket.gethostname()}-{uuid4().hex[:8]}"
    with closing(Store(settings)) as store:
        deadline = time.monotonic() + AWAIT_NODE_S  # They may have been started together.
        while not store.database.folder_id() and time.monotonic() < deadline:
            time.sleep(0.5)
        store.database.check_folder()
        with working(settings, store, name):
            log.info("Worker %s is ready", name)
            yield


def _listen(settings: Settings, store: Store, intake: Intake) -> Listener:
    return Listener(
        settings.listener,
        settings.limits,
        intake.keep,
        audit=store.audit.record,
        committers={to.ae_title for to in settings.destinations if to.commit},
        on_commitment=partial(note_commitment, store),
    )


@contextmanager
def _delivering(settings: Settings, store: Store) -> Iterator[None]:
    for name in store.outbox.undelivered().keys() - {to.name for to in settings.destinations}:
        advice = "Put it back, or give them up with `prostate-node discard`."
        log.warning("Results await %r, which is not in the settings. %s", name, advice)
    remotes = {to: connect(to, settings) for to in settings.destinations}
    timers = [Timer(Courier(to, remote, store).run) for to, remote in remotes.items()]
    with ExitStack() as parts:
        cut_off = threading.Timer(LAST_DELIVERY_S, _close_all, [remotes.values()])
        parts.callback(cut_off.cancel)
        parts.enter_context(running_timers(timers, last_round=True))
        parts.callback(cut_off.start)
        yield


@contextmanager
def _pulling(
    settings: Settings, store: Store, intake: Intake, listener: Listener
) -> Iterator[list[Puller]]:
    remotes = {source: connect(source, settings) for source in settings.sources}
    pullers, timers = [], []
    for source, remote in remotes.items():
        puller = Puller(source, remote, store, intake.keep, listener.studies_in_transit)
        pullers.append(puller)
        timers += [Timer(partial(puller.fetch, backlog=backlog)) for backlog in (False, True)]
        timers += [Timer(puller.confirm)] if source.ae_title else []
        timers += [Timer(puller.poll, source.poll_s)] if source.poll_s else []
    with running_timers(timers):
        try:
            yield pullers
        finally:
            _close_all(remotes.values())  # A pull that is cut off starts again next time.


def _close_all(remotes: Iterable[Remote]) -> None:
    for remote in remotes:
        remote.close()
