from contextlib import closing
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from prostate_node.dicom_node.database import Base, open_database
from prostate_node.dicom_node.ledger import Ledger, Report

REPORT = Report("complete", None, "print", "results/a", ["results/a/1.dcm", "results/a/2.dcm"])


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
        ledger.note_analysed("a", 1, REPORT, ["x", "y"])
    assert [row.file for row in ledger.deliveries_due("y")] == REPORT.files


def test_delivery_backs_off_to_five_minutes_and_never_gives_up(ledger, clock):
    ledger.note_analysed("a", 1, Report("complete", files=["1.dcm"]), ["x"])
    for wait_s in (1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        (row,) = ledger.deliveries_due("x")
        ledger.note_delivery(row, "down")
        clock.now += wait_s - 0.5
        assert ledger.deliveries_due("x") == []
        clock.now += 0.5
    ledger.note_delivery(*ledger.deliveries_due("x"), None)
    clock.now += 1e6
    assert ledger.deliveries_due("x") == []
