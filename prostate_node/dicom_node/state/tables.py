"""The node's tables. A change to them needs a migration in `migrations/versions`."""

from datetime import date, timedelta
from enum import IntEnum
from typing import Any, Self

from sqlalchemy import JSON, Double, ForeignKey, Index, case, false, func, text
from sqlalchemy.orm import DeclarativeBase, Mapped, column_property, mapped_column

UNDER_WAY = ("pulling", "receiving", "waiting", "analysing")
STATES = (*UNDER_WAY, "complete", "limited", "anatomy_only", "declined", "failed")
DELETED = "deleted"
_DUE = text("due_at IS NOT NULL")


class Priority(IntEnum):
    """The lowest is analysed and delivered first."""

    CURRENT = 1
    OLD = 2
    BACKLOG = 3

    @classmethod
    def of(cls, study_date: str, *, pulled: bool) -> Self:
        yesterday = date.today() - timedelta(days=1)  # noqa: DTZ011 - a study's date is local too
        is_old = "" < study_date < f"{yesterday:%Y%m%d}"
        return cls(cls.CURRENT if not is_old else cls.BACKLOG if pulled else cls.OLD)


class Base(DeclarativeBase):
    type_annotation_map = {float: Double}  # noqa: RUF012 - SQLAlchemy's own way to say it


class StudyRow(Base):
    """Three counters tell a study's state, so that no image can slip between two states."""

    __tablename__ = "studies"

    key: Mapped[str] = mapped_column(primary_key=True)
    changes: Mapped[int] = mapped_column()
    """Goes up with each image, and each time that the study is to be looked at again."""
    queued: Mapped[int] = mapped_column(default=0)
    """`changes` when a job was last queued."""
    analysed: Mapped[int] = mapped_column(default=0)
    """`changes` as of the last job to finish."""
    changed_at: Mapped[float] = mapped_column(index=True)
    entered_at: Mapped[float | None]
    identity: Mapped[dict[str, str] | None] = mapped_column(JSON(none_as_null=True))
    """For the console alone, as is `search`. Both go when the images do."""
    search: Mapped[str | None]
    images: Mapped[int] = mapped_column(server_default="0")
    senders: Mapped[list[str]] = mapped_column(JSON, server_default="[]")
    priority: Mapped[int] = mapped_column(server_default="1")

    quiet_since: Mapped[float] = mapped_column(server_default="0")
    """The last image or the node's start, whichever came later."""
    due_at: Mapped[float | None] = mapped_column(index=True)
    """When to look at it, unless more comes; null once queued."""
    busy: Mapped[bool] = mapped_column(server_default=false(), index=True)
    """It has a job. Two at once could each issue the same revision."""
    crashes: Mapped[int] = mapped_column(server_default="0")
    waiting_for: Mapped[str | None] = mapped_column()
    final: Mapped[bool] = mapped_column(server_default=false())
    """Nothing more will come, so what is missing is not waited for."""
    asked: Mapped[bool] = mapped_column(server_default=false())
    """An admin wants results sent, even if the inputs are those already reported."""
    pulled: Mapped[str | None]
    """A hash of its series and their sizes at the source, when it was last fetched."""

    choice: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    psa_ng_ml: Mapped[float | None]
    outcome: Mapped[str | None] = mapped_column()
    reason: Mapped[str | None]
    fingerprint: Mapped[str | None]
    """Of the inputs behind the last results: the same inputs are not reported twice."""
    results: Mapped[str | None]
    revision: Mapped[int] = mapped_column(server_default="0")
    """The last to have made DICOM objects."""
    settled_at: Mapped[float | None] = mapped_column(index=True)
    """When the last job ended, which retention counts from; null once its files are gone."""
    purged: Mapped[bool] = mapped_column(server_default=false())

    state: Mapped[str] = column_property(
        case(
            (changes > queued, case((waiting_for.is_(None), "receiving"), else_="waiting")),
            (busy, "analysing"),
            else_=func.coalesce(outcome, "pulling"),
        )
    )


class OutboxRow(Base):
    __tablename__ = "outbox"
    __table_args__ = (
        Index("ix_outbox_due", "destination", "due_at", sqlite_where=_DUE, postgresql_where=_DUE),
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    study: Mapped[str] = mapped_column(ForeignKey("studies.key"), index=True)
    destination: Mapped[str]
    file: Mapped[str]
    """Relative to the data folder."""
    priority: Mapped[int] = mapped_column(server_default="1")
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[float | None]
    """When to try next; null once delivered."""
    error: Mapped[str | None]
    revision: Mapped[int] = mapped_column(server_default="1")
    """Of the results that the file is one of; 0 for a withdrawal, and once withdrawn."""
    to_withdraw: Mapped[bool] = mapped_column(server_default=false(), index=True)
    """A newer revision has replaced it, and its destination has yet to be told."""
    transaction_uid: Mapped[str | None] = mapped_column(index=True)
    """Of the storage commitment that it awaits."""
    instance_uid: Mapped[str | None]


class PullRow(Base):
    """A study to fetch. The row goes once it has been, and the UID with it."""

    __tablename__ = "pulls"
    __table_args__ = (Index("ix_pulls_order", "source", "backlog", "requested_at"),)

    study: Mapped[str] = mapped_column(ForeignKey("studies.key"), primary_key=True)
    study_uid: Mapped[str]
    source: Mapped[str]
    backlog: Mapped[bool]
    requested_at: Mapped[float]
    due_at: Mapped[float]
    attempts: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]


class WorkerRow(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[float]


class PolicyRow(Base):
    __tablename__ = "policy"

    id: Mapped[int] = mapped_column(primary_key=True)
    json: Mapped[str]


class EventRow(Base):
    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    study: Mapped[str] = mapped_column(index=True)
    at: Mapped[float]
    text: Mapped[str]


class TallyRow(Base):
    __tablename__ = "tallies"

    name: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    count: Mapped[int]
    total: Mapped[float]


class CredentialRow(Base):
    __tablename__ = "credentials"

    kind: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]


class FolderRow(Base):
    """The one data folder that a PostgreSQL database describes."""

    __tablename__ = "folder"

    id: Mapped[str] = mapped_column(primary_key=True)
