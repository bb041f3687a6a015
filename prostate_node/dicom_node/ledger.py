"""What has come, what has been analysed, and what is still to be sent."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from sqlalchemy import Update, bindparam, case, func, insert, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import sessionmaker

from prostate_node.dicom_node.database import OutboxRow, StudyRow, open_database
from prostate_node.dicom_node.settings import Destination
from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice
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
    revision: int = 1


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

    def ask_again(self, study: str, choice: SeriesChoice, psa_ng_ml: float | None) -> None:
        """Analyse now, and send the results even if the inputs are the same as before.

        A PSA is kept until another is given, and giving one leaves the choice of series alone.
        """
        again = update(StudyRow).where(StudyRow.key == study).returning(StudyRow.key)
        values: dict[str, object] = {"due_at": self._clock(), "fingerprint": None}
        if psa_ng_ml is not None:
            values["psa_ng_ml"] = psa_ng_ml
        if psa_ng_ml is None or choice != AUTOMATIC:
            values["choice"] = asdict(choice)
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

    def last_revision(self, study: str) -> int:
        latest = select(func.max(OutboxRow.revision)).where(OutboxRow.study == study)
        with self._session() as session:
            return session.scalar(latest) or 0

    def note_analysed(
        self, study: str, changes: int, report: Report, destinations: Sequence[Destination]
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
            for destination in destinations:
                files = [file for file in report.files if destination.wants(file)]
                if files and destination.withdraw:
                    session.execute(_mark_replaced(study, destination.name, report.revision))
                to = {"study": study, "destination": destination.name, "revision": report.revision}
                session.add_all(OutboxRow(file=file, due_at=self._clock(), **to) for file in files)

    def to_withdraw(self, destination: str) -> Sequence[OutboxRow]:
        """Only what has been stored: an archive refuses a note on what it does not hold."""
        stored = select(OutboxRow).where(OutboxRow.to_withdraw, OutboxRow.due_at.is_(None))
        with self._session() as session:
            rows = session.scalars(stored.order_by(OutboxRow.id)).all()
        return [row for row in rows if row.destination == destination]

    def note_withdrawn(self, rows: Sequence[OutboxRow], note: str | None) -> None:
        """Put the note on these rows of one study and destination into the outbox."""
        done = update(OutboxRow).where(OutboxRow.id.in_([row.id for row in rows]))
        to = {"study": rows[0].study, "destination": rows[0].destination, "revision": 0}
        with self._session() as session:
            session.execute(done.values(to_withdraw=False, revision=0))
            if note:
                session.add(OutboxRow(file=note, due_at=self._clock(), **to))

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


def _mark_replaced(study: str, destination: str, revision: int) -> Update:
    rows = update(OutboxRow).where(OutboxRow.study == study, OutboxRow.destination == destination)
    return rows.where(OutboxRow.revision.between(1, revision - 1)).values(to_withdraw=True)
