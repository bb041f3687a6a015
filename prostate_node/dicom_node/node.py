"""The service: receive, wait for quiet, analyse, deliver."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from filelock import FileLock, Timeout

from prostate_node.dicom_node.analyser import Analyser
from prostate_node.dicom_node.delivery import deliver
from prostate_node.dicom_node.jobs import Jobs
from prostate_node.dicom_node.ledger import Ledger, Report
from prostate_node.dicom_node.listener import Listener, Received
from prostate_node.dicom_node.settings import Settings
from prostate_node.dicom_node.spool import Spool
from prostate_node.pipeline.dicom.frames import MR_CLASSES
from prostate_node.pipeline.errors import UsageError
from prostate_node.reporting.order import Order

log = logging.getLogger(__name__)

TICK_S = 0.25
# It warns of every tick that finds the last delivery still under way.
logging.getLogger("apscheduler").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Node:
    port: int
    ledger: Ledger


@contextmanager
def running_node(settings: Settings) -> Iterator[Node]:
    """Parts stop in the reverse of this order, so each outlives those that call it."""
    data_dir, spool = settings.data_dir, Spool(settings.data_dir)
    with ExitStack() as parts:
        parts.enter_context(_own_folder(spool))
        ledger = parts.enter_context(closing(Ledger(data_dir)))
        analyser = Analyser(data_dir, settings.bundle, settings.studies.analysis_timeout_s)
        work = _Work(settings, spool, ledger, parts.enter_context(closing(analyser)))
        jobs = parts.enter_context(closing(Jobs(data_dir, work.analyse, work.finish)))
        ledger.resume(settings.studies.quiet_s)
        listener = parts.enter_context(closing(Listener(settings.listener, work.receive)))

        # One thread for each timer, so that a dead destination holds up no other.
        timers = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(1 + len(settings.destinations))},
            job_defaults={"coalesce": True, "misfire_grace_time": None},
            timezone=UTC,
        )
        timers.add_job(_queue_complete, "interval", [ledger, listener, jobs], seconds=TICK_S)
        for destination in settings.destinations:
            arguments = [ledger, data_dir, destination, settings.listener.ae_title]
            timers.add_job(deliver, "interval", arguments, seconds=TICK_S)
        timers.start()
        parts.callback(timers.shutdown)
        log.info(
            "%s is listening on %s:%d",
            settings.listener.ae_title,
            settings.listener.host,
            listener.port,
        )
        yield Node(listener.port, ledger)


@contextmanager
def _own_folder(spool: Spool) -> Iterator[None]:
    try:
        spool.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = FileLock(spool.root / "node.lock", blocking=False).acquire()
    except Timeout as error:
        raise UsageError(f"Another node is using {spool.root}.") from error
    except OSError as error:
        raise UsageError(f"data_dir cannot be written: {error}") from error
    with lock:
        spool.reset()
        yield


def _queue_complete(ledger: Ledger, listener: Listener, jobs: Jobs) -> None:
    """A study is complete when it has been quiet, and no open association is sending it."""
    in_transit = listener.studies_in_transit()
    for study in ledger.complete_studies():
        if study.key not in in_transit:
            jobs.enqueue(study.key, study.changes)
            ledger.note_queued(study.key, study.changes)


@dataclass(frozen=True)
class _Work:
    settings: Settings
    spool: Spool
    ledger: Ledger
    analyser: Analyser

    def receive(self, received: Received) -> None:
        quiet_s = self.settings.studies.quiet_s
        if received.sop_class_uid in MR_CLASSES:
            self.spool.store(received.study, received.sop_instance_uid, received.encoded)
            self.ledger.note_image(received.study, quiet_s)
        else:  # Of no use here. Our own results, forwarded back, thus start nothing.
            self.ledger.note_study(received.study, quiet_s)

    def analyse(self, study: str) -> Report:
        row = self.ledger.study(study)
        named = {role: series for role, series in row.choice.items() if series is not None}
        choice = replace(self.settings.series, **named)
        images, results = self.spool.images(study), self.spool.new_results(study)
        order = Order(
            psa_ng_ml=row.psa_ng_ml,
            also=tuple({kind for to in self.settings.destinations for kind in to.results}),
            earlier=self.spool.root / row.results if row.results else None,
            last_sent=self.ledger.last_revision(study),
        )
        return self.analyser.analyse(images, results, choice, order, row.fingerprint)

    def finish(self, study: str, changes: int, report: Report) -> None:
        self.ledger.note_analysed(study, changes, report, self.settings.destinations)
        if report.fingerprint and not report.results:
            log.info("Study %s: the inputs are those already reported; nothing is sent", study)
        else:
            level = logging.ERROR if report.outcome == "failed" else logging.INFO
            log.log(level, "Study %s: %s. %s", study, report.outcome, report.reason or "")
