"""Where each study stands, from its first image to its outcome."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from sqlalchemy import ColumnElement, Row, bindparam, case, insert, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from prostate_node.dicom_node.settings import Route
from prostate_node.dicom_node.state.database import Database
from prostate_node.dicom_node.state.outbox import fill_outbox
from prostate_node.dicom_node.state.tables import DELETED, Priority, StudyRow
from prostate_node.dicom_node.work.messages import CRASHED, UNCHANGED, Report
from prostate_node.pipeline.choice import SeriesChoice
from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.keys import key_of

_NOTE_IMAGE = (
    update(StudyRow)
    .where(StudyRow.key == bindparam("study"))
    .values(
        changes=StudyRow.changes + 1,
        images=StudyRow.images + bindparam("added"),
        changed_at=bindparam("now"),
        quiet_since=bindparam("now"),
        due_at=bindparam("due"),
        waiting_for=None,
        final=False,
        purged=False,
    )
    .returning(StudyRow.images, StudyRow.senders, StudyRow.identity)
)
_NOTE_FURTHER_IMAGE = _NOTE_IMAGE.where(StudyRow.due_at.is_not(None), ~StudyRow.final)


@dataclass(frozen=True)
class Arrived:
    study: str
    sender: str
    priority: Priority = Priority.CURRENT
    identity: dict[str, str] = field(default_factory=dict)

    def tells_more_than(self, noted: Row[int, list[str], dict[str, str] | None]) -> bool:
        return self.sender not in noted.senders or self.identity != noted.identity


class NoSuchStudy(UsageError):
    def __init__(self, study: str) -> None:
        super().__init__(f"There is no study {study}. `prostate-node studies` lists them.")


def searchable(text: str) -> str:
    """Without case, accents or the carets of a DICOM name."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("^", " "))
    return "".join(c for c in letters if c.isprintable() and not unicodedata.combining(c))


class Ledger:
    def __init__(self, database: Database) -> None:
        self._engine, self._session, self._now = database.engine, database.session, database.now
        self._unsynced = database.unsynced

    def study(self, study: str) -> StudyRow:
        with self._session() as session:
            if row := session.get(StudyRow, study):
                return row
        raise NoSuchStudy(study)

    def latest(
        self, limit: int, offset: int = 0, search: str = "", state: str | None = None
    ) -> Sequence[StudyRow]:
        """Those in which every word of `search` is found."""
        wanted = select(StudyRow).where(*map(_matching, searchable(search).split()))
        wanted = wanted.where(StudyRow.state == state if state else StudyRow.state != DELETED)
        with self._session() as session:
            page = wanted.order_by(StudyRow.changed_at.desc()).offset(offset).limit(limit)
            return session.scalars(page).all()

    def under_way(self) -> Counter[str]:
        """How many studies are in each state before an outcome."""
        unfinished = (StudyRow.due_at > 0) | (StudyRow.busy == True)  # noqa: E712 - indexed
        with self._session() as session:
            return Counter(session.scalars(select(StudyRow.state).where(unfinished)))

    def enter(self, study: str, priority: Priority, quiet_s: float | None = None) -> None:
        """Unless it is known. With `quiet_s`, it is looked at then even if no image comes."""
        now = self._now()
        due = {"changes": 0} if quiet_s is None else {"changes": 1, "due_at": now + quiet_s}
        row = {"key": study, "priority": priority, **due}
        row |= dict.fromkeys(("entered_at", "changed_at", "quiet_since"), now)
        with suppress(IntegrityError), self._session() as session:
            if not session.get(StudyRow, study):
                session.execute(insert(StudyRow), row)

    def note_image(self, image: Arrived, quiet_s: float, room: int | None) -> bool:
        """`room` is the most images that its study may have, or None if it has this one already.

        Returns False, and notes nothing, if there is no room.
        """
        now, added = self._now(), int(room is not None)
        values = {"study": image.study, "added": added, "now": now, "due": now + quiet_s}
        most = math.inf if room is None else room
        # A study that is due on the disk will be analysed with all its files, however few of them
        # were counted. So a further image need not wait for its count to reach the disk too.
        with self._unsynced.connect() as connection:
            row = connection.execute(_NOTE_FURTHER_IMAGE, values).first()
            if row and row.images <= most and not image.tells_more_than(row):
                connection.commit()
                return True
        with self._engine.connect() as connection:
            if row := connection.execute(_NOTE_IMAGE, values).first():
                if row.images > most:
                    return False
                if image.tells_more_than(row):
                    same = update(StudyRow).where(StudyRow.key == image.study)
                    senders = list(dict.fromkeys([*row.senders, image.sender]))
                    search = searchable(" ".join(image.identity.values()))
                    connection.execute(
                        same.values(senders=senders, identity=image.identity, search=search)
                    )
                connection.commit()
                return True
        self.enter(image.study, image.priority)
        return self.note_image(image, quiet_s, room)

    def resume(self, quiet_s: float) -> None:
        """Start unfinished studies' waits again: their senders were not quiet, but turned away."""
        now = self._now()
        unfinished = update(StudyRow).where(StudyRow.changes > StudyRow.analysed, ~StudyRow.final)
        due_at = case((StudyRow.due_at.is_not(None), now + quiet_s))
        with self._session() as session:
            session.execute(unfinished.values(quiet_since=now, due_at=due_at))

    def quiet_s(self, study: StudyRow) -> float:
        return self._now() - study.quiet_since

    def receiving(self) -> Sequence[StudyRow]:
        """Those that have new images, and may get more."""
        return self._where(StudyRow.due_at > 0, StudyRow.waiting_for.is_(None), ~StudyRow.final)

    def note_confirmed(self, study: str, changes: int, *, final: bool = False) -> None:
        """Its sender has no more, so it need not wait out the quiet time."""
        same = update(StudyRow).where(StudyRow.key == study, StudyRow.changes == changes)
        with self._session() as session:
            waiting = same.where(StudyRow.due_at.is_not(None))
            session.execute(waiting.values(due_at=self._now(), final=StudyRow.final | final))

    def ask_again(self, study: str, choice: SeriesChoice | None, psa_ng_ml: float | None) -> None:
        """Analyse now, and send the results even if the inputs are the same as before.

        A choice of series and a PSA are each kept until another is given.
        """
        again = update(StudyRow).where(StudyRow.key == study).values(changes=StudyRow.changes + 1)
        with self._session() as session:
            row = session.scalar(again.returning(StudyRow))
            if row is None:
                raise NoSuchStudy(study)
            if row.purged:
                raise UsageError(f"The images of {study} are deleted. Send or pull it again first.")
            row.due_at, row.priority, row.waiting_for = self._now(), Priority.CURRENT, None
            row.asked = row.final = True
            row.psa_ng_ml = row.psa_ng_ml if psa_ng_ml is None else psa_ng_ml
            row.choice = asdict(choice) if choice else row.choice

    def due(self) -> Sequence[StudyRow]:
        due = self._where(StudyRow.due_at <= self._now())
        return sorted((study for study in due if not study.busy), key=lambda s: s.due_at or 0)

    def note_queued(self, study: str, changes: int) -> bool:
        """Returns False if more has come since, or a job has already dealt with it."""
        same = update(StudyRow).where(StudyRow.key == study, StudyRow.changes == changes)
        with self._session() as session:
            queued = same.values(queued=changes, due_at=None, busy=StudyRow.analysed < changes)
            return bool(session.scalar(queued.returning(StudyRow.busy)))

    def busy(self) -> Sequence[StudyRow]:
        return self._where(StudyRow.busy == True)  # noqa: E712 - SQLite then uses the index

    def note_waiting(self, study: str, changes: int, report: Report) -> None:
        """End a job without a result. It gets another once it has been quiet long enough."""
        with self._session() as session:
            if not (row := _end_job(session, study, changes)):
                return
            row.crashes += report.outcome == CRASHED
            if row.changes == changes:
                row.changes += 1
                row.due_at, row.waiting_for = row.quiet_since + report.wait_s, report.reason

    def note_analysed(
        self, study: str, changes: int, report: Report, routes: Sequence[Route]
    ) -> None:
        """Record the outcome and fill the outbox in one commit. Doing it twice does no more."""
        with self._session() as session:
            if not (row := _end_job(session, study, changes)):
                return
            row.settled_at, row.waiting_for, row.crashes = self._now(), None, 0
            row.asked &= row.changes > changes
            if report.outcome != UNCHANGED:
                row.outcome, row.reason = report.outcome, report.reason
            if report.results:
                row.fingerprint, row.results = report.fingerprint, report.results
                row.revision = report.revision if report.files else row.revision
            fill_outbox(session, row, report, routes, self._now())

    def _where(self, *conditions: ColumnElement[bool]) -> Sequence[StudyRow]:
        with self._session() as session:
            return session.scalars(select(StudyRow).where(*conditions)).all()


def _matching(word: str) -> ColumnElement[bool]:
    """A word of the identity, a Study Instance UID, or the start of a key."""
    plain = re.sub(r"[%_/]", r"/\g<0>", word)
    matches = StudyRow.search.like(f"%{plain}%", escape="/")
    if "." in word:
        return matches | (StudyRow.key == key_of(word))
    if re.fullmatch("[0-9a-f]{8,}", word):
        return matches | StudyRow.key.like(f"{word}%")
    return matches


def _end_job(session: Session, study: str, changes: int) -> StudyRow | None:
    """None if the job has ended before, as when a worker that was taken for dead also ran it."""
    unfinished = update(StudyRow).where(StudyRow.key == study, StudyRow.analysed < changes)
    ended = unfinished.values(analysed=changes, busy=StudyRow.queued > changes)
    return session.scalar(ended.returning(StudyRow))
