"""What is still to be sent: a row for each file and destination."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import ColumnElement, delete, func, select, update
from sqlalchemy.orm import Session

from prostate_node.dicom_node.settings import Route
from prostate_node.dicom_node.state.database import Database
from prostate_node.dicom_node.state.tables import OutboxRow, StudyRow
from prostate_node.dicom_node.work.messages import UNCHANGED, Report

# Some archives commit only after a nightly backup. Past this, the files are sent again.
COMMITMENT_WAIT_S = 24 * 3600
LONGEST_RETRY_S = 300
_UNDELIVERED = OutboxRow.due_at.is_not(None)


def fill_outbox(
    session: Session, study: StudyRow, report: Report, routes: Sequence[Route], now: float
) -> None:
    """Whoever has one revision gets the next. Unchanged results go only where they are new."""
    for route in routes:
        held = set(session.scalars(select(OutboxRow.revision).where(*_own(study, route))))
        is_news = report.outcome != UNCHANGED or study.revision not in held
        if is_news and (held or route.serves(study.senders)):
            _add(session, study, report.files, route, now)


def _own(study: StudyRow, route: Route) -> tuple[ColumnElement[bool], ...]:
    return OutboxRow.study == study.key, OutboxRow.destination == route.name


def _add(session: Session, study: StudyRow, files: Sequence[str], route: Route, now: float) -> None:
    """Rows for the same revision give way, so that each file is counted and sent once."""
    if not (files := [file for file in files if route.wants(file)]):
        return
    own = _own(study, route)
    if route.withdraw:
        replaced = OutboxRow.revision.between(1, study.revision - 1)
        session.execute(update(OutboxRow).where(*own, replaced).values(to_withdraw=True))
    session.execute(delete(OutboxRow).where(*own, OutboxRow.revision == study.revision))
    row = {"study": study.key, "destination": route.name, "revision": study.revision}
    session.add_all(
        OutboxRow(file=file, due_at=now, priority=study.priority, **row) for file in files
    )


def _is(row: OutboxRow) -> ColumnElement[bool]:
    """The id is not enough: SQLite gives that of a deleted row to the next."""
    same = (OutboxRow.file == row.file) & (OutboxRow.destination == row.destination)
    return (OutboxRow.id == row.id) & same


class Outbox:
    def __init__(self, database: Database) -> None:
        self._session, self._now = database.session, database.now

    def of(self, *studies: str) -> Sequence[OutboxRow]:
        return self._where(OutboxRow.study.in_(studies))

    def add(self, study: StudyRow, files: Sequence[str], route: Route) -> None:
        with self._session() as session:
            _add(session, study, files, route, self._now())

    def undelivered(self) -> dict[str, int]:
        """How many files await each destination."""
        counts = select(OutboxRow.destination, func.count()).where(_UNDELIVERED)
        with self._session() as session:
            return dict(session.execute(counts.group_by(OutboxRow.destination)).all())

    def resume(self, destination: str) -> None:
        """Settings may have been mended, and a commitment may have found the node down."""
        self._set([OutboxRow.destination == destination, _UNDELIVERED], due_at=self._now())

    def discard(self, destination: str) -> int:
        """Give up on what awaits a destination. Returns how many files that was."""
        own = OutboxRow.destination == destination
        with self._session() as session:
            session.execute(update(OutboxRow).where(own).values(to_withdraw=False))
            gone = delete(OutboxRow).where(own, _UNDELIVERED).returning(OutboxRow.id)
            return len(session.scalars(gone).all())

    def drop(self, row: OutboxRow) -> None:
        with self._session() as session:
            session.execute(delete(OutboxRow).where(_is(row)))

    def next_batch(self, destination: str) -> Sequence[OutboxRow]:
        """The due files of the most urgent study. What has been refused before goes last."""
        due = (OutboxRow.destination == destination, OutboxRow.due_at <= self._now())
        urgency = (OutboxRow.attempts > 0, OutboxRow.priority, OutboxRow.id)
        with self._session() as session:
            study = session.scalar(select(OutboxRow.study).where(*due).order_by(*urgency).limit(1))
        return self._where(OutboxRow.study == study, *due) if study else []

    def note_stored(self, row: OutboxRow) -> None:
        self._set([_is(row)], attempts=row.attempts + 1, due_at=None, error=None)

    def note_failed(self, row: OutboxRow, error: str, longest_s: float = LONGEST_RETRY_S) -> None:
        due_at = self._now() + min(2**row.attempts, longest_s)
        failed = {"attempts": row.attempts + 1, "error": error, "transaction_uid": None}
        self._set([_is(row)], due_at=due_at, **failed)

    def note_outage(self, destination: str, error: str) -> None:
        due = [OutboxRow.destination == destination, OutboxRow.due_at <= self._now()]
        self._set([*due, OutboxRow.error.is_distinct_from(error)], error=error)

    def note_committing(self, row: OutboxRow, instance_uid: str, transaction_uid: str) -> None:
        self._set(
            [_is(row)],
            due_at=self._now() + COMMITMENT_WAIT_S,
            error="awaiting storage commitment",
            instance_uid=instance_uid,
            transaction_uid=transaction_uid,
        )

    def committing(self, transaction_uid: str) -> Sequence[OutboxRow]:
        return self._where(OutboxRow.transaction_uid == transaction_uid, _UNDELIVERED)

    def note_commitment(
        self, transaction_uid: str, committed: Collection[str], failed: Mapping[str, str]
    ) -> Sequence[OutboxRow]:
        """Only a file that is named as committed is; any other is sent again."""
        rows = self.committing(transaction_uid)
        for row in rows:
            if row.instance_uid in committed and row.instance_uid not in failed:
                self.note_stored(row)
            else:
                self.note_failed(row, failed.get(str(row.instance_uid), "it was not committed"))
        return rows

    def to_withdraw(self, destination: str) -> Sequence[OutboxRow]:
        """Only what has been stored: an archive refuses a note on what it does not hold."""
        flagged = self._where(OutboxRow.to_withdraw == True)  # noqa: E712 - so the index is used
        return [row for row in flagged if row.destination == destination and row.due_at is None]

    def note_withdrawn(self, rows: Sequence[OutboxRow], note: str | None) -> None:
        """Put the note on these rows of one study and destination into the outbox."""
        done = update(OutboxRow).where(OutboxRow.id.in_([row.id for row in rows]))
        to = {"study": rows[0].study, "destination": rows[0].destination, "revision": 0}
        with self._session() as session:
            session.execute(done.values(to_withdraw=False, revision=0))
            if note:
                session.add(OutboxRow(file=note, due_at=self._now(), **to))

    def _where(self, *conditions: ColumnElement[bool]) -> Sequence[OutboxRow]:
        with self._session() as session:
            rows = session.scalars(select(OutboxRow).where(*conditions)).all()
        return sorted(rows, key=lambda row: row.id)

    def _set(self, conditions: list[ColumnElement[bool]], **values: object) -> None:
        with self._session() as session:
            session.execute(update(OutboxRow).where(*conditions).values(**values))
