"""What is still to be fetched."""

from collections.abc import Collection, Iterable

from sqlalchemy import delete, func, select, update

from prostate_node.dicom_node.state.database import Database
from prostate_node.dicom_node.state.ledger import Ledger
from prostate_node.dicom_node.state.tables import Priority, PullRow, StudyRow
from prostate_node.dicom_node.work.messages import FAILED
from prostate_node.pipeline.keys import key_of

RETRY_S = (5, 30, 300, 1800)
REMOVED = "it is no longer in the settings"


class Pulls:
    def __init__(self, database: Database) -> None:
        self._session, self._now, self._ledger = database.session, database.now, Ledger(database)

    def errors(self, studies: Collection[str]) -> dict[str, str]:
        failing = select(PullRow).where(PullRow.study.in_(studies), PullRow.error.is_not(None))
        with self._session() as session:
            pulls = session.scalars(failing)
            return {pull.study: f"Not pulled from {pull.source}: {pull.error}." for pull in pulls}

    def count(self) -> int:
        with self._session() as session:
            return session.scalar(select(func.count()).select_from(PullRow)) or 0

    def request(self, source: str, dated_uids: Iterable[tuple[str, str]], *, again: bool) -> None:
        """Without `again`, a study is fetched only if it has changed since the last time."""
        now = self._now()
        for study_date, uid in dated_uids:
            study, priority = key_of(uid), Priority.of(study_date, pulled=True)
            self._ledger.enter(study, priority)
            with self._session() as session:
                if again:
                    session.get_one(StudyRow, study).pulled = None
                elif session.get(PullRow, study):
                    continue
                place = {"study": study, "study_uid": uid, "source": source, "attempts": 0}
                backlog = priority == Priority.BACKLOG
                session.merge(PullRow(backlog=backlog, requested_at=now, due_at=now, **place))

    def next(self, source: str, *, backlog: bool) -> PullRow | None:
        """The latest request first, so that one study does not wait for a thousand."""
        due = select(PullRow).where(
            PullRow.source == source, PullRow.backlog == backlog, PullRow.due_at <= self._now()
        )
        with self._session() as session:
            return session.scalar(due.order_by(PullRow.requested_at.desc()).limit(1))

    def queued_backlog(self) -> int:
        queued = select(func.count()).where(StudyRow.busy == True)  # noqa: E712 - for the index
        with self._session() as session:
            return session.scalar(queued.where(StudyRow.priority == Priority.BACKLOG)) or 0

    def note_pulled(self, pull: PullRow, contents: str) -> None:
        with self._session() as session:
            session.execute(delete(PullRow).where(PullRow.study == pull.study))
            session.get_one(StudyRow, pull.study).pulled = contents

    def note_outage(self, source: str, error: str) -> None:
        waiting = update(PullRow).where(PullRow.source == source)
        with self._session() as session:
            session.execute(
                waiting.where(PullRow.error.is_distinct_from(error)).values(error=error)
            )

    def note_sources(self, sources: Collection[str]) -> None:
        """Pulls from any other are kept, as it may come back, and say what they wait for."""
        is_known, pulls = PullRow.source.in_(sources), update(PullRow)
        with self._session() as session:
            session.execute(pulls.where(~is_known).values(error=REMOVED))
            session.execute(pulls.where(is_known, PullRow.error == REMOVED).values(error=None))

    def note_failed(self, pull: PullRow, error: str, contents: str | None) -> None:
        """After the last try, the images that did come are judged like any others."""
        same = PullRow.study == pull.study
        with self._session() as session:
            if pull.attempts < len(RETRY_S):
                due_at = self._now() + RETRY_S[pull.attempts]
                again = {"attempts": pull.attempts + 1, "due_at": due_at, "error": error}
                session.execute(update(PullRow).where(same).values(**again))
                return
            session.execute(delete(PullRow).where(same))
            study = session.get_one(StudyRow, pull.study)
            if study.changes:
                study.pulled = contents
            else:
                study.outcome, study.reason = FAILED, f"It could not be pulled: {error}."
