"""When a study is analysed, and when it is not: the real analysis, under a clock that is set."""

import threading

import numpy as np
import pytest

from prostate_node.dicom_node.duties.retention import DAY_S, sweep
from prostate_node.dicom_node.work import analyst, header_cache
from prostate_node.dicom_node.work.analyser import AnalysisFault
from prostate_node.dicom_node.work.messages import CRASHED, FAILED, WAITING, ReadAhead, Report
from prostate_node.dicom_node.work.worker import Worker
from prostate_node.pipeline.choice import AUTOMATIC
from prostate_node.pipeline.errors import UsageError
from tests.support.dicom import change, load, map_pixels, new_series, series, without
from tests.support.nodes import audited, spool_images

pytestmark = pytest.mark.usefixtures("blank_pictures")
PACS = {"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": 104}


class Bench:
    """A node without its network, queue or child process."""

    def __init__(self, settings, store, models, clock):
        self.settings, self.store, self.clock = settings, store, clock
        self.analyse = analyst.Analyst(store.spool, models).answer
        self.worker = Worker(store, analyser=self)
        store.policies.publish(settings.policy)

    def read_ahead(self, study):
        return self.analyse(ReadAhead(study)).outcome != WAITING

    def send(self, images):
        self.key = spool_images(images, self.store, self.settings)

    def after(self, seconds):
        self.clock.now += seconds
        for study in self.store.ledger.due():
            self.store.ledger.note_queued(study.key, study.changes)
            report = self.worker.analyse(study.key, study.changes)
            self.worker.finish(study.key, study.changes, report)
        study = self.store.ledger.study(self.key)
        return study.state, study.revision

    def deliver(self):
        rows = self.store.outbox.next_batch("pacs")
        for row in rows:
            self.store.outbox.note_stored(row)
        return len(rows)

    def sweep_after(self, days):
        self.clock.now += days * DAY_S
        sweep(self.settings.retention, self.store, threading.Lock())
        return bool(load(self.store.spool.root))


@pytest.fixture
def node(configure, store, models, clock):
    return Bench(configure(destinations=[PACS]), store, models, clock)


def test_a_whole_study_waits_30_seconds_and_only_a_change_of_inputs_is_analysed_again(
    node, images, monkeypatch
):
    node.send(images)
    assert (node.after(29), node.after(1)) == (("receiving", 0), ("complete", 1))
    assert node.deliver()

    with monkeypatch.context() as patch:
        patch.delattr(analyst, "analyze_study")
        node.send(load(node.store.spool.root / "results"))
        assert node.after(0) == ("complete", 1)
        node.send(images[:30] + new_series(series(images, 1), 9, EchoTime=10, RepetitionTime=500))
        assert (node.after(0), node.after(30)) == (("receiving", 1), ("complete", 1))
        assert not node.deliver()

    node.send(new_series(series(images, 1), 10))
    assert node.after(30) == ("complete", 2)


def test_a_better_acquisition_that_comes_late_replaces_a_limited_result(node, images):
    earlier = [image for n in (2, 3) for image in new_series(series(images, n), n)]
    later = [image for n in (2, 3) for image in new_series(series(images, n), n + 10)]
    map_pixels(later, lambda pixels: pixels * (np.arange(len(pixels)) < 68)[:, None])
    node.send(series(images, 1) + later)
    assert node.after(30) == ("limited", 1)
    node.send(earlier)
    assert node.after(30) == ("complete", 2)
    node.send(earlier[:1])
    assert node.after(30) == ("complete", 2)


def test_an_earlier_examination_that_comes_late_is_reported(node, images):
    node.send(change(images, AcquisitionTime="170000"))
    assert node.after(30) == ("complete", 1)
    node.send(new_series(series(images, 1), 11, AcquisitionTime="090000"))
    assert node.after(30) == ("limited", 2)


def test_headers_are_read_in_the_quiet_time_and_not_again(node, images, monkeypatch):
    monkeypatch.setattr(analyst, "READ_AHEAD_S", 60)
    node.send(images)
    node.after(1)
    node.worker.read_ahead()
    monkeypatch.delattr(header_cache, "read_headers")
    assert node.after(29) == ("complete", 1)


def test_a_study_that_crashes_the_reading_ahead_is_not_read_ahead_again(node, images, monkeypatch):
    tries = []

    def crash(study):
        tries.append(study)
        raise AnalysisFault

    monkeypatch.setattr(node, "read_ahead", crash)
    for image in images[:2]:
        node.send([image])
        node.after(1)
        node.worker.read_ahead()
    assert tries == [node.key]


def test_substitutes_wait_two_minutes(node, images):
    node.send(without(images, 3))
    assert (node.after(30), node.after(89)) == (("waiting", 0), ("waiting", 0))
    assert node.store.ledger.study(node.key).waiting_for == "The scanner's ADC map has not come."
    assert node.after(1) == ("complete", 1)


def test_a_long_pause_gives_no_early_result_and_the_deadline_gives_what_is_possible(node, images):
    node.send(series(images, 1)[:11])
    assert node.after(1700) == ("waiting", 0)
    node.send(series(images, 1)[11:])
    assert (node.after(30), node.after(1769)) == (("waiting", 0), ("waiting", 0))
    assert node.after(1) == ("anatomy_only", 1)


def test_retry_does_not_wait_for_what_is_missing(node, images):
    node.send(without(images, 1))
    assert node.after(30) == ("waiting", 0)
    node.store.ledger.ask_again(node.key, AUTOMATIC, None)
    assert node.after(0) == ("declined", 1)


def test_retention_spares_the_undelivered_and_a_later_resend_makes_no_duplicate(node, images):
    node.send(images)
    node.store.ledger.ask_again(node.key, AUTOMATIC, 6.5)
    node.after(0)
    assert node.sweep_after(days=100)
    node.deliver()
    node.send(images[:1])
    node.after(30)
    assert node.sweep_after(days=13.9)
    assert not node.sweep_after(days=0.1)
    assert node.store.ledger.study(node.key).psa_ng_ml is None
    assert [entry["study"] for entry in audited(node.store, "deleted")] == [node.key]
    kept = b"".join(
        file.read_bytes() for file in node.store.spool.root.rglob("*") if file.is_file()
    )
    assert b"phantom" not in kept.lower()
    with pytest.raises(UsageError, match="are deleted"):
        node.store.ledger.ask_again(node.key, AUTOMATIC, None)

    for part in (series(images, 1), series(images, 2), series(images, 3)):
        node.send(part)
        assert node.after(3600) == ("complete", 1)
    assert not node.deliver()
    node.send(change(images, PatientName="CORRECTED^NAME"))
    assert node.after(30) == ("complete", 2)


def test_a_study_that_is_set_aside_tells_the_pacs_once(node, images):
    for _ in range(2):
        node.send(images[:5])
        changes = node.store.ledger.study(node.key).changes
        node.store.ledger.note_queued(node.key, changes)
        node.worker.finish(node.key, changes, Report(FAILED, "It hung."))
    assert node.after(0) == ("failed", 1)
    assert [row.file.rpartition("/")[2] for row in node.store.outbox.of(node.key)] == [
        "not-analysed.dcm"
    ]


def test_a_crash_on_a_full_disk_is_not_held_against_the_study(node, images, monkeypatch):
    def crash(_request):
        raise AnalysisFault

    node.send(images[:1])
    monkeypatch.setattr(node, "analyse", crash)
    assert node.worker.analyse(node.key, 1).outcome == CRASHED
    monkeypatch.setattr(node.store.spool, "is_full", lambda: True)
    assert node.after(30) == ("waiting", 0)
    assert node.store.ledger.study(node.key).waiting_for == "The disk is full."
