"""The node's tables. A change to them needs a migration in `migrations/versions`."""

import sqlite3
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from sqlalchemy import JSON, URL, Engine, ForeignKey, Index, create_engine, event, false
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class StudyRow(Base):
    """Three counters tell a study's state, so that no image can slip between two states."""

    __tablename__ = "studies"

    key: Mapped[str] = mapped_column(primary_key=True)
    changes: Mapped[int]
    """Goes up with each image and each request to run again."""
    queued: Mapped[int] = mapped_column(default=0)
    """`changes` when a job was last queued."""
    analysed: Mapped[int] = mapped_column(default=0)
    """`changes` as of the last job to finish."""
    changed_at: Mapped[float]
    due_at: Mapped[float | None] = mapped_column(index=True)
    """When it counts as complete, unless more comes; null once queued."""
    choice: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    outcome: Mapped[str | None]
    reason: Mapped[str | None]
    fingerprint: Mapped[str | None]
    """Of the inputs behind the last results: the same inputs are not reported twice."""
    results: Mapped[str | None]
    psa_ng_ml: Mapped[float | None]

    @property
    def state(self) -> str:
        if self.changes > self.queued:
            return "receiving"
        return "analysing" if self.queued > self.analysed else str(self.outcome)


class OutboxRow(Base):
    __tablename__ = "outbox"
    __table_args__ = (Index("ix_outbox_due", "destination", "due_at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    study: Mapped[str] = mapped_column(ForeignKey("studies.key"), index=True)
    destination: Mapped[str]
    file: Mapped[str]
    """Relative to the data folder, which may move."""
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[float | None]
    """When to try next; null once delivered."""
    error: Mapped[str | None]
    revision: Mapped[int] = mapped_column(server_default="1")
    """Of the results that the file is one of; 0 for a withdrawal, and once withdrawn."""
    to_withdraw: Mapped[bool] = mapped_column(server_default=false(), index=True)
    """A newer revision has replaced it, and its destination has yet to be told."""


def sqlite_url(path: Path) -> str:
    return URL.create("sqlite", database=str(path)).render_as_string()


def open_database(data_dir: Path) -> Engine:
    """Create the database, or bring it up to date."""
    engine = create_engine(sqlite_url(data_dir / "node.db"), connect_args={"timeout": 30})
    event.listen(engine, "connect", _commit_durably)
    config = Config()
    config.set_main_option("script_location", f"{__package__}:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
    return engine


def _commit_durably(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
