"""Take studies off the queue: wait for more of them, or analyse them and fill the outbox."""

import math
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from sqlalchemy.exc import DBAPIError

from prostate_node.dicom_node.settings import Policy, Settings
from prostate_node.dicom_node.state.heartbeats import Heartbeats
from prostate_node.dicom_node.state.store import Store
from prostate_node.dicom_node.state.tables import StudyRow
from prostate_node.dicom_node.state.tallies import OUTCOMES, STAGES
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
from prostate_node.reporting.order import Order

TRIES = 3
BEATS_A_LIFE = 6
# What a header may take to read on a slow machine, and the silence that counts as a pause.
HEADER_S, PAUSE_S = 0.003, 1
# Trouble is not the study's fault, so it does not count as a try.
TROUBLE, TROUBLE_WAIT_S = "trouble", 15
# Once a study's files are deleted, a part of it that is sent again must not replace its results.
TO_REPLACE = {
    "complete": Completeness.WHOLE,
    "limited": Completeness.WHOLE,
    "anatomy_only": Completeness.SUBSTITUTES,
}


@contextmanager
def working(settings: Settings, store: Store, name: str) -> Iterator[Jobs]:
    """On leaving, the running analysis is given time to finish."""
    spool, database, dead_after_s = store.spool, store.database, settings.workers.dead_after_s
    with ExitStack() as parts:
        analyser = Analyser(spool.root, settings.bundle, settings.studies.analysis_timeout_s)
        worker = Worker(store, parts.enter_context(closing(analyser)))
        heartbeats = parts.enter_context(closing(Heartbeats(database, name, dead_after_s)))
        heartbeats.beat()
        beat_s = dead_after_s / BEATS_A_LIFE
        parts.enter_context(running_timers([Timer(heartbeats.beat, beat_s)]))
        jobs = Jobs(database.jobs_url, name, worker.analyse, worker.finish)
        parts.callback(jobs.close)
        watch = Timer(lambda: jobs.take_over(heartbeats.alive()), beat_s)
        parts.enter_context(running_timers([watch, Timer(worker.read_ahead)]))
        yield jobs


class Worker:
    def __init__(self, store: Store, analyser: Analyser) -> None:
        self._store, self._ledger, self._spool = store, store.ledger, store.spool
        self._analyser = analyser
        self._read_up_to: dict[str, float] = {}

    def read_ahead(self) -> None:
        """Read headers before the job begins, but not again for a study that crashed this."""
        arriving = self._ledger.receiving()
        done = self._read_up_to = {row.key: self._read_up_to.get(row.key, 0) for row in arriving}
        unread = [row for row in arriving if done[row.key] < row.changes and self._is_ripe(row)]
        if row := min(unread, key=lambda row: row.due_at or 0, default=None):
            try:
                if self._analyser.read_ahead(row.key):
                    done[row.key] = row.changes
            except AnalysisFault:
                done[row.key] = math.inf

    def _is_ripe(self, row: StudyRow) -> bool:
        """Reading slows receiving a little, so it awaits a pause if that leaves time enough."""
        spare_s = (row.due_at or 0) - row.quiet_since - row.images * HEADER_S
        return self._ledger.quiet_s(row) >= PAUSE_S or spare_s < PAUSE_S

    def analyse(self, study: str, changes: int) -> Report:
        try:
            row, policy = self._ledger.study(study), self._store.policies.current()
        except DBAPIError:
            return Report(WAITING, "The database cannot be reached.")
        if row.changes > changes:
            return Report(WAITING)  # More has come, which will have a job of its own.
        floor, quiet_s = Completeness.LACKING, self._ledger.quiet_s(row)
        if row.fingerprint and not (row.results or row.asked):
            floor = TO_REPLACE.get(str(row.outcome), floor)
        least = Completeness.LACKING if row.final else policy.studies.least_after(quiet_s)
        report = self._try(replace(self._request(row, policy), least=max(floor, least)))
        if report.outcome == TROUBLE:
            return Report(WAITING, report.reason, wait_s=quiet_s + TROUBLE_WAIT_S)
        if report.outcome == WAITING and report.completeness < floor:
            return Report(UNCHANGED)
        if report.outcome == WAITING:
            return replace(report, wait_s=policy.studies.wait_s(report.completeness))
        if report.seconds and not row.asked:
            return replace(report, seconds=report.seconds | {"waiting": quiet_s})
        return report

    def finish(self, study: str, changes: int, report: Report) -> None:
        row, policy = self._ledger.study(study), self._store.policies.current()
        if row.analysed >= changes:
            return
        if report.outcome == CRASHED and row.crashes + 1 >= TRIES:
            report = Report(FAILED, f"Gave up after {TRIES} tries. {report.reason}")
        if report.outcome == FAILED and not row.revision:
            report = self._with_notice(self._request(row, policy), report)
        if report.outcome == UNCHANGED:
            report = replace(report, files=self._spool.dicom_results(row.results))
        if report.outcome in (WAITING, CRASHED):  # To the back of the queue, so others go on.
            self._ledger.note_waiting(study, changes, report)
        else:
            self._ledger.note_analysed(study, changes, report, policy.routes)
        self._tell(study, report)

    def _try(self, request: Request) -> Report:
        try:
            return self._analyser.analyse(request)
        except UsageError as error:
            return Report(TROUBLE, f"The models cannot be loaded. {error}")
        except AnalysisFault as fault:
            is_full = self._spool.is_full()
            shutil.rmtree(request.results, ignore_errors=True)
            return Report(TROUBLE, "The disk is full.") if is_full else Report(CRASHED, str(fault))

    def _request(self, row: StudyRow, policy: Policy) -> Request:
        named = {role: series for role, series in row.choice.items() if series is not None}
        order = Order(
            psa_ng_ml=row.psa_ng_ml,
            also=tuple({kind for route in policy.routes for kind in route.results}),
            earlier=self._spool.results(row.results),
            last_sent=row.revision,
        )
        return Request(
            row.key,
            self._spool.new_results(row.key),
            replace(policy.series, **named),
            order,
            reported=None if row.asked else row.fingerprint,
        )

    def _with_notice(self, request: Request, report: Report) -> Report:
        """Add the "Not analysed" image, so that silence is never read as a negative."""
        notice = self._try(replace(request, give_up="The analysis failed on this study."))
        return replace(notice, outcome=FAILED, reason=report.reason)

    def _tell(self, study: str, report: Report) -> None:
        timeline, tallies = self._store.timeline, self._store.tallies
        if report.outcome == UNCHANGED:
            timeline.note(study, "nothing has come that changes its results")
        elif report.outcome != WAITING or report.reason:
            tell = timeline.warn if report.outcome in (CRASHED, FAILED) else timeline.note
            tell(study, f"{report.outcome}. {report.reason}" if report.reason else report.outcome)
        if report.outcome != WAITING:
            tallies.add(OUTCOMES, {report.outcome: 1})
            tallies.add(STAGES, report.seconds)
