from dataclasses import replace

import pytest
from sqlalchemy import event

from prostate_node.dicom_node.settings import UPLOAD, Destination
from prostate_node.dicom_node.state.ledger import Arrived
from prostate_node.dicom_node.state.tables import Priority
from prostate_node.dicom_node.work.messages import UNCHANGED, Report
from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice

REPORT = Report("complete", None, "print", "results/a", ("a/gland.dcm", "a/overlay-001.dcm"))


def to(name, **options):
    return Destination(name=name, ae_title="PACS", host="127.0.0.1", port=104, **options)


def arrive(ledger, study="a", sender="PACS", priority=Priority.CURRENT):
    assert ledger.note_image(Arrived(study, sender, priority), quiet_s=30, room=None)


def due(ledger):
    return [(study.key, study.changes) for study in ledger.due()]


def files(rows):
    return tuple(row.file for row in rows)


@pytest.fixture
def ledger(store):
    arrive(store.ledger)
    return store.ledger


@pytest.fixture
def outbox(store):
    return store.outbox


def test_only_the_count_of_a_study_that_is_already_due_may_miss_the_disk(ledger, store):
    levels = []
    for engine in (store.database.engine, store.database.unsynced):
        level = "PRAGMA synchronous"
        event.listen(
            engine, "commit", lambda c, q=level: levels.append(c.exec_driver_sql(q).scalar())
        )

    def is_synced(**options):
        arrive(ledger, **options)
        return levels[-1] == 2

    assert not is_synced()
    assert is_synced(study="new")
    assert is_synced(sender="ANOTHER")
    assert ledger.note_queued("a", ledger.study("a").changes)
    assert (is_synced(), is_synced()) == (True, False)
    ledger.ask_again("a", None, None)
    assert is_synced()


def test_each_image_restarts_the_quiet_time(ledger, clock):
    clock.now += 29
    arrive(ledger)
    clock.now += 29
    assert due(ledger) == []
    clock.now += 1
    assert due(ledger) == [("a", 2)]
    assert not ledger.note_queued("a", 1)
    assert ledger.note_queued("a", 2)
    assert due(ledger) == []


def test_an_image_that_lands_during_a_job_gets_the_next_and_never_a_second_at_once(ledger, clock):
    ledger.note_queued("a", 1)
    arrive(ledger)
    clock.now += 30
    assert due(ledger) == []
    ledger.note_analysed("a", 1, REPORT, [])
    assert (ledger.study("a").state, due(ledger)) == ("receiving", [("a", 2)])


def test_a_study_whose_job_has_already_ended_is_not_queued(ledger):
    ledger.note_analysed("a", 1, REPORT, [])  # As by a job that an earlier release left behind.
    assert (ledger.note_queued("a", 1), ledger.study("a").state) == (False, "complete")


def test_time_that_the_node_was_down_does_not_count_as_quiet(ledger, clock):
    clock.now += 3600
    ledger.resume(quiet_s=30)
    assert (due(ledger), ledger.quiet_s(ledger.study("a"))) == ([], 0)


def test_a_replayed_job_fills_the_outbox_once(ledger, outbox):
    for _ in range(2):
        ledger.note_analysed("a", 1, REPORT, [to("x"), to("y")])
    assert files(outbox.next_batch("y")) == REPORT.files


def test_a_refused_file_is_tried_up_to_five_minutes_apart_and_never_given_up(ledger, outbox, clock):
    ledger.note_analysed("a", 1, Report("complete", files=("gland.dcm",)), [to("x")])
    for wait_s in (1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        (row,) = outbox.next_batch("x")
        outbox.note_failed(row, "full")
        clock.now += wait_s - 0.5
        assert outbox.next_batch("x") == []
        clock.now += 0.5
    outbox.note_stored(*outbox.next_batch("x"))
    clock.now += 1e6
    assert outbox.next_batch("x") == []


def test_a_current_study_is_delivered_before_a_backlog(ledger, outbox):
    arrive(ledger, "old", priority=Priority.BACKLOG)
    for study in ("old", "a"):
        ledger.note_analysed(study, 1, REPORT, [to("x")])
    assert {row.study for row in outbox.next_batch("x")} == {"a"}


def test_each_destination_gets_the_kinds_that_it_asks_for(ledger, outbox):
    made = ("gland.dcm", "overlay-002.dcm", "rtstruct.dcm", "not-analysed.dcm")
    destinations = [to("pacs"), to("biopsy", results=["RTSTRUCT"])]
    ledger.note_analysed("a", 1, Report("complete", files=made), destinations)
    assert files(outbox.next_batch("pacs")) == (*made[:2], made[3])
    assert files(outbox.next_batch("biopsy")) == made[2:]


def test_results_go_by_caller_and_to_a_second_caller_once_it_sends_too(ledger, outbox):
    routes = [to("all"), to("pacs", callers=["PACS"]), to("scanner", callers=["SCANNER"])]
    ledger.note_analysed("a", 1, REPORT, routes)
    assert outbox.undelivered() == {"all": 2, "pacs": 2}
    arrive(ledger, sender="SCANNER")
    ledger.note_analysed("a", 2, Report(UNCHANGED, files=REPORT.files), routes)
    assert outbox.undelivered() == {"all": 2, "pacs": 2, "scanner": 2}
    assert ledger.study("a").outcome == "complete"


def test_an_uploaded_study_goes_nowhere_until_it_is_sent_and_then_stays_up_to_date(ledger, outbox):
    arrive(ledger, "tried", UPLOAD)
    ledger.note_analysed("tried", 1, REPORT, [to("all")])
    assert outbox.undelivered() == {}
    outbox.add(ledger.study("tried"), REPORT.files, to("all"))
    ledger.note_analysed("tried", 2, replace(REPORT, revision=2), [to("all"), to("other")])
    assert outbox.undelivered() == {"all": 4}


def test_a_replaced_result_is_withdrawn_once_and_only_after_it_was_stored(ledger, outbox):
    destinations = [to("x", withdraw=True), to("y")]
    ledger.note_analysed("a", 1, REPORT, destinations)
    stored, stuck = outbox.next_batch("x")
    for row in (stored, *outbox.next_batch("y")):
        outbox.note_stored(row)
    assert outbox.to_withdraw("x") == []

    ledger.note_analysed("a", 3, replace(REPORT, revision=2), destinations)
    assert [row.id for row in outbox.to_withdraw("x")] == [stored.id]
    assert outbox.to_withdraw("y") == []
    outbox.note_withdrawn([stored], "note.dcm")
    assert outbox.next_batch("x")[-1].file == "note.dcm"
    outbox.note_stored(stuck)
    ledger.note_analysed("a", 4, replace(REPORT, revision=3), destinations)
    assert [row.id for row in outbox.to_withdraw("x")] == [stuck.id]


def test_a_psa_and_a_choice_of_series_outlast_each_other(ledger):
    ledger.ask_again("a", SeriesChoice(t2=4), None)
    ledger.ask_again("a", None, 6.5)
    assert ledger.study("a").choice["t2"] == 4
    ledger.ask_again("a", AUTOMATIC, None)
    assert (ledger.study("a").psa_ng_ml, ledger.study("a").choice["t2"]) == (6.5, None)


def test_a_request_to_run_again_outlasts_the_job_that_was_running(ledger):
    ledger.note_queued("a", 1)
    ledger.ask_again("a", AUTOMATIC, 6.5)
    ledger.note_analysed("a", 1, REPORT, [])
    assert ledger.study("a").asked
    ledger.note_analysed("a", 2, REPORT, [])
    assert not ledger.study("a").asked


def test_the_same_revision_sent_again_is_counted_once_and_withdraws_nothing(ledger, outbox):
    for changes in (1, 2):
        ledger.note_analysed("a", changes, REPORT, [to("x", withdraw=True)])
        for row in outbox.next_batch("x"):
            outbox.note_stored(row)
    assert (files(outbox.of("a")), outbox.to_withdraw("x")) == (REPORT.files, [])
