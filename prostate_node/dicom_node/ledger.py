"""What has come, what has been analysed, and what is still to be sent."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from sqlalchemy import bindparam, case, insert, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import sessionmaker

from prostate_node.dicom_node.database import OutboxRow, StudyRow, open_database
from prostate_node.pipeline.choice import SeriesChoice
from prostate_node.pipeline.errors import UsageError

LONGEST_BACKOFF_S = 300
DELIVERY_BATCH = 100

_NOTE_IMAGE = (
    update(StudyRow)
    .where(StudyRow.key == bindparam("study"))
    .values(changes=StudyRow.changes + 1, changed_at=bindparam("now"), due_at=bindparam("due"))
)


@dataclass(frozen=True)
class Report:
    """How one analysis ended. Paths are relative to the data folder."""

    outcome: str
    reason: str | None = None
    fingerprint: str | None = None
    results: str | None = None
    files: Sequence[str] = ()


class Ledger:
    def __init__(self, data_dir: Path, clock: Callable[[], float] = time.time) -> None:
        self._engine = open_database(data_dir)
        self._session = sessionmaker(self._engine, expire_on_commit=False).begin
        self._clock = clock

    def close(self) -> None:
        self._engine.dispose()

    def note_study(self, study: str, quiet_s: float) -> bool:
        """Enter a study, unless it is known. Returns whether it was new."""
        now = self._clock()
        try:
            with self._engine.begin() as connection:
                row = {"key": study, "changes": 1, "changed_at": now, "due_at": now + quiet_s}
                connection.execute(insert(StudyRow), row)
        except IntegrityError:
            return False
        return True

    def note_image(self, study: str, quiet_s: float) -> None:
        now = self._clock()
        with self._engine.begin() as connection:
            known = connection.execute(
                _NOTE_IMAGE, {"study": study, "now": now, "due": now + quiet_s}
            ).rowcount
        if not known and not self.note_study(study, quiet_s):
            self.note_image(study, quiet_s)  # Another association entered it just now.

    def resume(self, quiet_s: float) -> None:
        """Give unfinished studies a new quiet time: senders were not quiet, but turned away.

        Those already queued are then offered to the queue again, in case it has lost them.
        """
        with self._session() as session:
            waiting = update(StudyRow).where(StudyRow.changes > StudyRow.analysed)
            session.execute(waiting.values(due_at=self._clock() + quiet_s))

    def ask_again(self, study: str, choice: SeriesChoice) -> None:
        """Analyse now, and send the results even if the inputs are the same as before."""
        again = update(StudyRow).where(StudyRow.key == study).returning(StudyRow.key)
        values = {"due_at": self._clock(), "choice": asdict(choice), "fingerprint": None}
        with self._session() as session:
            if not session.scalar(again.values(changes=StudyRow.changes + 1, **values)):
                raise UsageError(f"There is no study {study}. `prostate-node studies` lists them.")

    def complete_studies(self) -> Sequence[StudyRow]:
        due = select(StudyRow).where(StudyRow.due_at <= self._clock()).order_by(StudyRow.due_at)
        with self._session() as session:
            return session.scalars(due).all()

    def note_queued(self, study: str, changes: int) -> None:
        still_due = case((StudyRow.changes > changes, StudyRow.due_at))
        with self._session() as session:
            row = update(StudyRow).where(StudyRow.key == study)
            session.execute(row.values(queued=changes, due_at=still_due))

    def study(self, study: str) -> StudyRow:
        with self._session() as session:
            return session.get_one(StudyRow, study)

    def note_analysed(
        self, study: str, changes: int, report: Report, destinations: Sequence[str]
    ) -> None:
        """Record the outcome and fill the outbox in one commit. Doing it twice does no more."""
        unfinished = update(StudyRow).where(StudyRow.key == study, StudyRow.analysed < changes)
        with self._session() as session:
            row = session.scalar(unfinished.values(analysed=changes).returning(StudyRow))
            if row is None:
                return
            row.outcome, row.reason = report.outcome, report.reason
            if report.results:
                row.fingerprint, row.results = report.fingerprint, report.results
            session.add_all(
                OutboxRow(study=study, destination=name, file=file, due_at=self._clock())
                for name in destinations
                for file in report.files
            )

    def deliveries_due(self, destination: str) -> Sequence[OutboxRow]:
        due = select(OutboxRow).where(
            OutboxRow.destination == destination, OutboxRow.due_at <= self._clock()
        )
        with self._session() as session:
            return session.scalars(due.order_by(OutboxRow.id).limit(DELIVERY_BATCH)).all()

    def note_delivery(self, delivery: OutboxRow, error: str | None) -> None:
        wait_s = min(2**delivery.attempts, LONGEST_BACKOFF_S)
        due_at = self._clock() + wait_s if error else None
        with self._session() as session:
            row = update(OutboxRow).where(OutboxRow.id == delivery.id)
            session.execute(row.values(attempts=delivery.attempts + 1, due_at=due_at, error=error))

    def latest_studies(self, limit: int) -> dict[StudyRow, list[OutboxRow]]:
        latest = select(StudyRow).order_by(StudyRow.changed_at.desc()).limit(limit)
        with self._session() as session:
            return {
                row: list(session.scalars(select(OutboxRow).where(OutboxRow.study == row.key)))
                for row in session.scalars(latest).all()
            }
