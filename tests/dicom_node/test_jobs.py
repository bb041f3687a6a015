"""The queue and the analyser, when an analysis goes wrong."""

import os
from contextlib import closing

import pytest

from prostate_node.dicom_node.analyser import Analyser, AnalysisFault
from prostate_node.dicom_node.jobs import Jobs
from prostate_node.dicom_node.ledger import Report
from prostate_node.pipeline.choice import AUTOMATIC
from prostate_node.pipeline.errors import UsageError
from prostate_node.reporting.order import Order
from tests.support.peers import eventually


def test_a_study_that_keeps_failing_is_set_aside_and_the_next_goes_on(tmp_path):
    tried, finished = [], {}

    def analyse(study):
        tried.append(study)
        if study == "bad":
            raise AnalysisFault("It hung.")
        return Report("complete")

    with closing(
        Jobs(tmp_path, analyse, lambda key, _, report: finished.update({key: report}))
    ) as jobs:
        for study in ("bad", "good", "good"):
            jobs.enqueue(study, 1)
        eventually(lambda: len(finished) == 2)
    assert sorted(tried) == ["bad", "bad", "bad", "good"]
    assert (finished["bad"].outcome, finished["good"].outcome) == ("failed", "complete")
    assert finished["bad"].reason == "Gave up after 3 tries. It hung."


def test_a_hung_analyser_is_killed_and_replaced(tmp_path):
    (tmp_path / "hang").mkdir()
    os.mkfifo(tmp_path / "hang" / "never.dcm")
    with closing(Analyser(tmp_path, None, timeout_s=2)) as analyser:
        with pytest.raises(AnalysisFault, match="took over 2 s"):
            analyser.analyse(tmp_path / "hang", tmp_path / "out", AUTOMATIC, Order(), None)
        report = analyser.analyse(tmp_path / "empty", tmp_path / "out", AUTOMATIC, Order(), None)
    assert (report.outcome, report.reason) == ("declined", "The study has no MR images.")


def test_a_bad_bundle_stops_the_start(tmp_path):
    with pytest.raises(UsageError, match="is not a model bundle"):
        Analyser(tmp_path, tmp_path, timeout_s=1)
