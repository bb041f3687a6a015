"""Forget a study, all but its outcome and the hash that keeps a resend from making duplicates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, delete, exists, select, update

from prostate_node.dicom_node.state.database import Database
from prostate_node.dicom_node.state.tables import DELETED, EventRow, OutboxRow, PullRow, StudyRow

_UNDELIVERED = exists().where(
    OutboxRow.study == StudyRow.key, OutboxRow.due_at.is_not(None) | OutboxRow.to_withdraw
)
_FORGOTTEN = dict.fromkeys(("results", "psa_ng_ml", "identity", "search"))


@dataclass(frozen=True)
class Purge:
    only_if: ColumnElement[bool]
    also: dict[str, object] = field(default_factory=dict)


# If it is sent again, it is new. Its time is set back, so that retention ends a purge cut short.
ON_REQUEST = Purge(
    ~StudyRow.busy,
    dict.fromkeys(("due_at", "waiting_for", "reason", "fingerprint"))
    | dict.fromkeys(("queued", "analysed"), StudyRow.changes)
    | {"outcome": DELETED, "choice": {}, "senders": [], "asked": False, "settled_at": 0},
)


class Purges:
    def __init__(self, database: Database) -> None:
        self._session, self._now = database.session, database.now

    def expired(self, age_s: float) -> Sequence[str]:
        with self._session() as session:
            return session.scalars(select(StudyRow.key).where(self._is_expired(age_s))).all()

    def if_expired(self, age_s: float) -> Purge:
        return Purge(self._is_expired(age_s) & ~_UNDELIVERED)

    def begin(self, study: str, how: Purge) -> bool:
        """Returns False if the study is still needed. Otherwise its files are to go, then `end`."""
        same = update(StudyRow).where(StudyRow.key == study, how.only_if)
        forget = same.values(purged=True, images=0, **_FORGOTTEN, **how.also)
        with self._session() as session:
            if not session.scalar(forget.returning(StudyRow.key)):
                return False
            for kind in (OutboxRow, EventRow, *([PullRow] if how is ON_REQUEST else [])):
                session.execute(delete(kind).filter_by(study=study))
            return True

    def end(self, study: str) -> None:
        with self._session() as session:
            session.execute(update(StudyRow).where(StudyRow.key == study).values(settled_at=None))

    def _is_expired(self, age_s: float) -> ColumnElement[bool]:
        is_old = StudyRow.settled_at <= max(self._now() - age_s, 0)
        return is_old & (StudyRow.changes == StudyRow.analysed)
