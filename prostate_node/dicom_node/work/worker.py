"""Take studies off the queue: wait for more of them, or analyse them and fill the outbox."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace

from sqlalchemy.exc import DBAPIError

from prostate_node.dicom_node.settings import Settings
from prostate_node.dicom_node.state.heartbeats import Heartbeats
from prostate_node.dicom_node.state.ledger import Ledger
from prostate_node.dicom_node.state.spool import Spool
from prostate_node.dicom_node.state.store import Store
from prostate_node.dicom_node.state.tables import StudyRow
from prostate_node.dicom_node.timers import Timer, running_timers
from prostate_node.dicom_node.work.analyser import Analyser, AnalysisFault
from prostate_node.dicom_node.work.jobs import Jobs
from prostate_node.dicom_node.work.messages import (
    CRASHED,
    FAILED,
    UNCHANGED,
    WAITING,
    Report,
    Request,
)
from prostate_node.pipeline.completeness import Completeness
from prostate_node.pipeline.errors import UsageError
from prostate_node.reporting.names import dicom_files
from prostate_node.reporting.order import Order

log = logging.getLogger(__name__)

TRIES = 3
BEATS_A_LIFE = 6
TROUBLE_WAIT_S = 15
# Once a study's files are deleted, a part of it that is sent again must not replace its results.
TO_REPLACE = {"complete": Completeness.WHOLE, "anatomy_only": Completeness.SUBSTITUTES}


@contextmanager
def working(settings: Settings, store: Store, name: str) -> Iterator[Jobs]:
    """On leaving, the running analysis is given time to finish."""
    spool, database, dead_after_s = store.spool, store.database, settings.workers.dead_after_s
    with ExitStack() as parts:
        analyser = Analyser(spool.root, settings.bundle, settings.studies.analysis_timeout_s)
        worker = Worker(settings, spool, store.ledger, parts.enter_context(closing(analyser)))
        heartbeats = parts.enter_context(closing(Heartbeats(database, name, dead_after_s)))
        heartbeats.beat()
        beat_s = dead_after_s / BEATS_A_LIFE
        parts.enter_context(running_timers([Timer(heartbeats.beat, beat_s)]))
        jobs = Jobs(database.jobs_url, name, worker.analyse, worker.finish)
        parts.callback(jobs.close)
        watch = Timer(lambda: jobs.take_over(heartbeats.alive()), beat_s)
        parts.enter_context(running_timers([watch]))
        yield jobs


@dataclass(frozen=True)
class Worker:
    settings: Settings
    spool: Spool
    ledger: Ledger
    analyser: Analyser

    def analyse(self, study: str, changes: int) -> Report:
        try:
            row = self.ledger.study(study)
        except DBAPIError:
            return Report(WAITING, "The database cannot be reached.")
        if row.changes > changes:
            return Report(WAITING)  # More has come, which will have a job of its own.
        floor = Completeness.LACKING
        if row.fingerprint and not (row.results or row.asked):
            floor = TO_REPLACE.get(str(row.outcome), floor)
        request = replace(self._request(row), least=max(floor, self._least(row)))
        try:
            report = self.analyser.analyse(request)
        except UsageError as error:
            return self._trouble(row, f"The models cannot be loaded. {error}")
        except AnalysisFault as fault:
            is_full = self.spool.is_full()
            shutil.rmtree(request.results, ignore_errors=True)
            return (
                self._trouble(row, "The disk is full.") if is_full else Report(CRASHED, str(fault))
            )
        if report.outcome != WAITING:
            return report
        if report.completeness < floor:
            return Report(UNCHANGED)
        return replace(report, wait_s=self.settings.studies.wait_s(report.completeness))

    def finish(self, study: str, changes: int, report: Report) -> None:
        row = self.ledger.study(study)
        if row.analysed >= changes:
            return
        if report.outcome == CRASHED and row.crashes + 1 >= TRIES:
            report = Report(FAILED, f"Gave up after {TRIES} tries. {report.reason}")
        if report.outcome in (WAITING, CRASHED):  # To the back of the queue, so others go on.
            self.ledger.note_waiting(study, changes, report)
            if report.reason:
                log.info("Study %s: %s. %s", study, report.outcome, report.reason)
            return
        if report.outcome == FAILED and not row.revision:
            report = self._with_notice(row, report)
        if report.outcome == UNCHANGED and row.results:
            files = dicom_files(self.spool.root / row.results)
            report = replace(report, files=tuple(map(self.spool.relative, files)))
        self.ledger.note_analysed(study, changes, report, self.settings.destinations)
        if report.outcome == UNCHANGED:
            log.info("Study %s: nothing has come that changes its results", study)
        else:
            level = logging.ERROR if report.outcome == FAILED else logging.INFO
            log.log(level, "Study %s: %s. %s", study, report.outcome, report.reason or "")

    def _least(self, row: StudyRow) -> Completeness:
        """The longer a study has been quiet, the less is asked of it."""
        waits, quiet_s = self.settings.studies, self.ledger.quiet_s(row)
        enough = (each for each in Completeness if row.final or quiet_s >= waits.wait_s(each))
        return min(enough, default=Completeness.WHOLE)

    def _request(self, row: StudyRow) -> Request:
        named = {role: series for role, series in row.choice.items() if series is not None}
        order = Order(
            psa_ng_ml=row.psa_ng_ml,
            also=tuple({kind for to in self.settings.destinations for kind in to.results}),
            earlier=self.spool.root / row.results if row.results else None,
            last_sent=row.revision,
        )
        return Request(
            row.key,
            self.spool.new_results(row.key),
            replace(self.settings.series, **named),
            order,
            reported=None if row.asked else row.fingerprint,
        )

    def _trouble(self, row: StudyRow, why: str) -> Report:
        """Not the study's fault, so it does not count as a try."""
        return Report(WAITING, why, wait_s=self.ledger.quiet_s(row) + TROUBLE_WAIT_S)

    def _with_notice(self, row: StudyRow, report: Report) -> Report:
        """Add the "Not analysed" image, so that silence is never read as a negative."""
        with suppress(AnalysisFault, UsageError):
            request = replace(self._request(row), give_up="The analysis failed on this study.")
            return replace(self.analyser.analyse(request), outcome=FAILED, reason=report.reason)
        return report
