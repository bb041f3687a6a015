from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, text

from prostate_node.dicom_node.state.database import migrate
from prostate_node.dicom_node.state.store import Store
from prostate_node.dicom_node.state.tables import Base
from prostate_node.pipeline.errors import UsageError
from tests.support.peers import LOOPBACK, free_port

STUDY = "'a', 3, 3, 3, 9, NULL, '{}', 'complete', NULL, 'print', 'results/a'"
RESULT = "1, 'a', 'pacs', 'results/a/gland.dcm', 2, 9, 'down'"
STORED = {
    "1": (f"studies VALUES ({STUDY})", f"outbox VALUES ({RESULT})"),
    "2": (f"studies VALUES ({STUDY}, 6.5)", f"outbox VALUES ({RESULT}, 2, 0)"),
}


@pytest.fixture
def open_store(configure, cleanup):
    def opened(**settings):
        configure(**settings).data_dir.mkdir(exist_ok=True)
        return cleanup.enter_context(closing(Store(configure(**settings))))

    return opened


def write_old_database(folder, revision):
    folder.mkdir()
    engine = create_engine(f"sqlite:///{folder}/node.db")
    with engine.begin() as connection:
        migrate(connection, revision)
        for row in STORED[revision]:
            connection.execute(text(f"INSERT INTO {row}"))
    engine.dispose()


def assert_whole(store, revision):
    study = store.ledger.study("a")
    assert (study.state, study.fingerprint, study.revision) == ("complete", "print", revision)
    assert [row.file for row in store.outbox.next_batch("pacs")] == ["results/a/gland.dcm"]
    assert store.purges.expired(age_s=3600) == []


@pytest.mark.parametrize("shared", [False, True])
def test_the_migrations_build_the_tables_that_the_code_expects(shared, open_store, postgresql):
    store = open_store(database_url=postgresql.new_database() if shared else None)
    with store.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@pytest.mark.parametrize("revision", STORED)
def test_an_earlier_database_opens_whole(revision, open_store, tmp_path):
    write_old_database(tmp_path / "data", revision)
    assert_whole(open_store(), int(revision))


def test_a_folder_moves_from_sqlite_to_postgresql_and_stays_tied_to_it(
    open_store, postgresql, tmp_path
):
    write_old_database(tmp_path / "data", "2")
    url = postgresql.new_database()
    with pytest.raises(UsageError, match="No node has used this database"):
        open_store(database_url=url).database.check_folder()
    for _ in range(2):
        (store := open_store(database_url=url)).database.adopt_folder()
        assert_whole(store, 2)
    with pytest.raises(UsageError, match="goes with PostgreSQL"):
        open_store().database.adopt_folder()
    with pytest.raises(UsageError, match="not the folder that this database describes"):
        open_store(database_url=url, data_dir=tmp_path / "other").database.adopt_folder()


def test_a_database_that_is_down_is_named_without_its_password(open_store):
    with pytest.raises(UsageError, match="cannot be opened") as error:
        open_store(database_url=f"postgresql://node:hunter2@{LOOPBACK}:{free_port()}/node")
    assert "hunter2" not in str(error.value)
