"""The queue and the analyser, when an analysis goes wrong."""

import os
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from prostate_node.dicom_node.duties.dispatch import Dispatcher
from prostate_node.dicom_node.settings import StudySettings
from prostate_node.dicom_node.state.ledger import Arrived
from prostate_node.dicom_node.state.tables import Priority
from prostate_node.dicom_node.work.analyser import Analyser, AnalysisFault
from prostate_node.dicom_node.work.jobs import Jobs
from prostate_node.dicom_node.work.messages import Report, Request
from prostate_node.dicom_node.work.worker import Worker
from prostate_node.pipeline.errors import UsageError
from tests.support.peers import eventually


def test_the_queue_goes_by_priority_finds_lost_jobs_and_sets_a_bad_study_aside(
    configure, store, clock
):
    ledger, tried, go_on = store.ledger, [], threading.Event()

    def analyse(request):
        tried.append(request.study)
        go_on.wait()
        if request.study == "bad":
            raise AnalysisFault("It hung.")
        return Report("complete")

    def arrive(priority, *studies):
        for study in studies:
            ledger.note_image(Arrived(study, "PACS", priority), quiet_s=0, room=None)

    def states():
        dispatcher.run()
        return {study.key: study.state for study in ledger.latest(10)}

    store.policies.publish(configure().policy)
    worker = Worker(store, SimpleNamespace(analyse=analyse))
    with closing(Jobs(store.database.jobs_url, "node", worker.analyse, worker.finish)) as jobs:
        dispatcher = Dispatcher(StudySettings(), ledger, jobs, in_transit=lambda: {"held"})
        arrive(Priority.BACKLOG, "bad", "lost")
        ledger.note_queued("lost", 1)
        eventually(lambda: states() and tried)
        arrive(Priority.CURRENT, "today", "held")
        states()
        go_on.set()
        eventually(lambda: states()["bad"] == "failed")
        assert tried == ["bad", "today", "lost", "bad", "bad", "bad"]  # The last for its notice.
        assert (states()["lost"], states()["held"]) == ("complete", "receiving")
        clock.now += 1800
        eventually(lambda: states()["held"] == "complete")
    assert ledger.study("bad").reason == "Gave up after 3 tries. It hung."


def test_a_hung_analyser_is_killed_and_replaced(tmp_path, light):
    (tmp_path / "images" / "hang").mkdir(parents=True)
    os.mkfifo(tmp_path / "images" / "hang" / "never.dcm")
    with closing(Analyser(tmp_path, light, timeout_s=1)) as analyser:
        with pytest.raises(AnalysisFault, match="took over 1 s"):
            analyser.analyse(Request("hang", tmp_path / "out"))
        report = analyser.analyse(Request("empty", tmp_path / "out"))
    assert (report.outcome, report.reason) == ("declined", "The study has no MR images.")


def test_a_bad_bundle_stops_the_start(tmp_path):
    with pytest.raises(UsageError, match="is not a model bundle"):
        Analyser(tmp_path, tmp_path, timeout_s=1)
