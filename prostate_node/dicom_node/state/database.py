"""Open the database: SQLite in the data folder, or PostgreSQL for several machines."""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal
from uuid import uuid4

from alembic import command
from alembic.config import Config
from pydantic import SecretStr
from sqlalchemy import URL, Connection, Engine, create_engine, event, insert, make_url, select
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.orm import sessionmaker

from prostate_node.dicom_node.state.spool import sync
from prostate_node.dicom_node.state.tables import (
    CredentialRow,
    EventRow,
    FolderRow,
    OutboxRow,
    PullRow,
    StudyRow,
    TallyRow,
)
from prostate_node.pipeline.errors import UsageError

# Each lets one process at a time migrate, and undoes a migration that is cut short.
EXCLUSIVE = {"sqlite": "BEGIN IMMEDIATE", "postgresql": "SELECT pg_advisory_xact_lock(11112)"}
# Without keepalives, a connection to a server that has lost power hangs for hours.
POSTGRESQL_OPTIONS = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 60_000}


class Database:
    def __init__(
        self, data_dir: Path, url: SecretStr | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        """Creates the tables, or brings them up to date."""
        self.now, self._data_dir = clock, data_dir
        self.is_shared = url is not None
        try:
            self.engine = _postgresql(url) if url else _sqlite(data_dir / "node.db", "FULL")
            with self.engine.begin() as connection:
                migrate(connection)
        except OperationalError as error:
            raise UsageError(f"The database cannot be opened: {error.orig}") from error
        self.session = sessionmaker(self.engine, expire_on_commit=False).begin
        self.unsynced = self.engine if url else _sqlite(data_dir / "node.db", "NORMAL")
        """A power cut can undo its commits, back to the last that was made through `engine`."""

    def close(self) -> None:
        self.unsynced.dispose()
        self.engine.dispose()

    def erase_deleted(self) -> None:
        """SQLite's log keeps old rows until it is overwritten. PostgreSQL vacuums by itself."""
        if not self.is_shared:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    @property
    def jobs_url(self) -> str:
        """DBOS has a schema of its own in PostgreSQL, and a file of its own beside SQLite."""
        url = self.engine.url if self.is_shared else _sqlite_url(self._data_dir / "jobs.db")
        return url.render_as_string(hide_password=False)

    def adopt_folder(self) -> None:
        """Tie a new shared database to the data folder, and move in what SQLite held there."""
        mark, local = self._data_dir / "folder.id", self._data_dir / "node.db"
        with self.engine.begin() as connection:
            if self.is_shared and not connection.scalar(select(FolderRow.id)):
                if not mark.exists():
                    mark.write_text(uuid4().hex)
                    sync(mark)
                    sync(mark.parent)
                connection.execute(insert(FolderRow), {"id": mark.read_text()})
                if local.exists():
                    _copy_rows(Database(self._data_dir), connection)
        self.check_folder()
        if self.is_shared and local.exists():
            local.rename(local.with_name("node.db.moved"))

    def check_folder(self) -> None:
        """With the wrong folder, a worker would find no images and a node would forget its work."""
        mark, expected = self._data_dir / "folder.id", self.folder_id()
        if not self.is_shared and mark.exists():
            raise UsageError(f"{self._data_dir} goes with PostgreSQL: set database_url.")
        if self.is_shared and not expected:
            raise UsageError("No node has used this database yet: start `prostate-node serve`.")
        if self.is_shared and not (mark.exists() and mark.read_text() == expected):
            raise UsageError(
                f"{self._data_dir} is not the folder that this database describes. "
                "Give the data_dir that `prostate-node serve` first used with it."
            )

    def folder_id(self) -> str | None:
        with self.session() as session:
            return session.scalar(select(FolderRow.id))


def migrate(connection: Connection, revision: str = "head") -> None:
    config = Config()
    config.set_main_option("script_location", f"{__package__}:migrations")
    config.attributes["connection"] = connection
    connection.exec_driver_sql(EXCLUSIVE[connection.dialect.name])
    command.upgrade(config, revision)


def _sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def _sqlite(path: Path, synchronous: Literal["FULL", "NORMAL"]) -> Engine:
    def set_up(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {synchronous}")
        connection.execute("PRAGMA secure_delete = ON")

    engine = create_engine(_sqlite_url(path), connect_args={"timeout": 30}, hide_parameters=True)
    event.listen(engine, "connect", set_up)
    return engine


def _postgresql(secret: SecretStr) -> Engine:
    try:
        url = make_url(secret.get_secret_value()).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise UsageError(
            "database_url is not a URL. Write @ and : in a password as %40 and %3A."
        ) from None
    return create_engine(
        url, connect_args=POSTGRESQL_OPTIONS, pool_pre_ping=True, hide_parameters=True
    )


def _copy_rows(source: Database, target: Connection) -> None:
    with source.engine.connect() as connection:
        for kind in (StudyRow, OutboxRow, PullRow, EventRow, TallyRow, CredentialRow):
            table = kind.__table__
            columns = [column for column in table.columns if column.name != "id"]
            rows = connection.execute(select(*columns).order_by(*table.primary_key)).mappings()
            for batch in rows.partitions(1000):
                target.execute(insert(kind), list(map(dict, batch)))
    source.close()
