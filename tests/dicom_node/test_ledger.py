from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, text

from prostate_node.dicom_node.database import Base, open_database, sqlite_url
from prostate_node.dicom_node.ledger import Ledger, Report
from prostate_node.dicom_node.settings import Destination
from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice

REPORT = Report("complete", None, "print", "results/a", ["a/gland.dcm", "a/overlay-001.dcm"])


def to(name, **options):
    return Destination(name=name, ae_title="PACS", host="127.0.0.1", port=104, **options)


@pytest.fixture
def clock():
    return SimpleNamespace(now=1000.0)


@pytest.fixture
def ledger(tmp_path, clock):
    with closing(Ledger(tmp_path, lambda: clock.now)) as ledger:
        ledger.note_image("a", quiet_s=30)
        yield ledger


def complete(ledger):
    return [(study.key, study.changes) for study in ledger.complete_studies()]


def test_the_migrations_build_the_tables_that_the_code_expects(tmp_path):
    with open_database(tmp_path).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_each_image_restarts_the_quiet_time(ledger, clock):
    clock.now += 29
    ledger.note_image("a", quiet_s=30)
    clock.now += 29
    assert complete(ledger) == []
    clock.now += 1
    assert complete(ledger) == [("a", 2)]
    ledger.note_queued("a", 2)
    assert complete(ledger) == []


def test_an_image_that_lands_as_the_study_is_queued_is_not_forgotten(ledger, clock):
    ledger.note_image("a", quiet_s=30)
    ledger.note_queued("a", 1)
    ledger.note_analysed("a", 1, REPORT, [])
    clock.now += 30
    assert (ledger.study("a").state, complete(ledger)) == ("receiving", [("a", 2)])


def test_after_a_restart_a_queued_study_is_offered_again(ledger, clock):
    ledger.note_queued("a", 1)
    ledger.resume(quiet_s=30)
    assert complete(ledger) == []
    clock.now += 30
    assert complete(ledger) == [("a", 1)]


def test_a_replayed_job_fills_the_outbox_once(ledger):
    for _ in range(2):
        ledger.note_analysed("a", 1, REPORT, [to("x"), to("y")])
    assert [row.file for row in ledger.deliveries_due("y")] == REPORT.files


def test_delivery_backs_off_to_five_minutes_and_never_gives_up(ledger, clock):
    ledger.note_analysed("a", 1, Report("complete", files=["gland.dcm"]), [to("x")])
    for wait_s in (1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        (row,) = ledger.deliveries_due("x")
        ledger.note_delivery(row, "down")
        clock.now += wait_s - 0.5
        assert ledger.deliveries_due("x") == []
        clock.now += 0.5
    ledger.note_delivery(*ledger.deliveries_due("x"), None)
    clock.now += 1e6
    assert ledger.deliveries_due("x") == []


def test_each_destination_gets_the_kinds_that_it_asks_for(ledger):
    files = ["gland.dcm", "overlay-002.dcm", "rtstruct.dcm", "not-analysed.dcm"]
    destinations = [to("pacs"), to("biopsy", results=["RTSTRUCT"])]
    ledger.note_analysed("a", 1, Report("complete", files=files), destinations)
    assert [row.file for row in ledger.deliveries_due("pacs")] == [*files[:2], files[3]]
    assert [row.file for row in ledger.deliveries_due("biopsy")] == files[2:]


def test_a_replaced_result_is_withdrawn_once_and_only_after_it_was_stored(ledger):
    destinations = [to("x", withdraw=True), to("y")]
    ledger.note_analysed("a", 1, REPORT, destinations)
    stored, stuck = ledger.deliveries_due("x")
    for row in (stored, *ledger.deliveries_due("y")):
        ledger.note_delivery(row, None)
    ledger.note_analysed("a", 2, REPORT, destinations)  # The same revision, sent again.
    assert ledger.to_withdraw("x") == []

    ledger.note_analysed("a", 3, replace(REPORT, revision=2), destinations)
    assert ([row.id for row in ledger.to_withdraw("x")], ledger.to_withdraw("y")) == (
        [stored.id],
        [],
    )
    ledger.note_withdrawn([stored], "note.dcm")
    assert ledger.deliveries_due("x")[-1].file == "note.dcm"
    ledger.note_delivery(stuck, None)
    ledger.note_analysed("a", 4, replace(REPORT, revision=3), destinations)
    assert [row.id for row in ledger.to_withdraw("x")] == [stuck.id]


def test_a_psa_and_a_choice_of_series_outlast_each_other(ledger):
    ledger.ask_again("a", SeriesChoice(t2=4), None)
    ledger.ask_again("a", AUTOMATIC, 6.5)
    assert ledger.study("a").choice["t2"] == 4
    ledger.ask_again("a", AUTOMATIC, None)
    assert (ledger.study("a").psa_ng_ml, ledger.study("a").choice["t2"]) == (6.5, None)


def test_a_database_of_revision_1_opens_whole(tmp_path):
    config = Config()
    config.set_main_option("script_location", "prostate_node.dicom_node:migrations")
    with create_engine(sqlite_url(tmp_path / "node.db")).begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "1")
        for row in (
            "studies VALUES ('a', 3, 3, 3, 9, NULL, '{}', 'complete', NULL, 'print', 'results/a')",
            "outbox VALUES (1, 'a', 'pacs', 'results/a/gland.dcm', 2, 9, 'down')",
        ):
            connection.execute(text(f"INSERT INTO {row}"))
    with closing(Ledger(tmp_path)) as ledger:
        assert (ledger.study("a").state, ledger.last_revision("a")) == ("complete", 1)
        assert [row.file for row in ledger.deliveries_due("pacs")] == ["results/a/gland.dcm"]
