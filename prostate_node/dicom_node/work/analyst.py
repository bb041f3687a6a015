"""What the analyser's process does with each request."""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from time import perf_counter

from prostate_node.api import Result, analyze_study
from prostate_node.dicom_node.state.spool import Spool, make_durable
from prostate_node.dicom_node.work.header_cache import HeaderCache
from prostate_node.dicom_node.work.messages import (
    UNCHANGED,
    WAITING,
    ReadAhead,
    Report,
    Request,
)
from prostate_node.pipeline.completeness import Completeness
from prostate_node.pipeline.dicom.arrival import judge_arrival
from prostate_node.pipeline.dicom.inventory import Inventory, take_inventory
from prostate_node.pipeline.dicom.selection import Selection, select_series
from prostate_node.pipeline.dicom.studies import sort_into_studies
from prostate_node.pipeline.drafts import replacing
from prostate_node.pipeline.exam import Scan
from prostate_node.pipeline.findings import Outcome
from prostate_node.pipeline.keys import key_of
from prostate_node.pipeline.models.bundle import Bundle

NOTICE_SAMPLE = 20
READ_AHEAD_S = 0.3


class Analyst:
    def __init__(self, spool: Spool, models: Bundle) -> None:
        self._spool, self._models, self._headers = spool, models, HeaderCache()

    def answer(self, request: Request | ReadAhead) -> Report:
        folder = self._spool.image_folder(request.study)
        if isinstance(request, ReadAhead):
            return Report(UNCHANGED if self._headers.fill(folder, READ_AHEAD_S) else WAITING)
        report = self._analyse(request, folder)
        if report.outcome != WAITING:
            self._headers.forget(folder)
        return report

    def _analyse(self, request: Request, folder: Path) -> Report:
        started, spool, models = perf_counter(), self._spool, self._models
        # A notice is made from a few headers only, as one of the rest may be what hung.
        headers = islice(self._headers.read(folder), NOTICE_SAMPLE if request.give_up else None)
        if not (studies := sort_into_studies(headers)):
            outcome = WAITING if request.least > Completeness.LACKING else Outcome.DECLINED
            return Report(outcome, "The study has no MR images.")
        study = studies[0]
        if request.give_up:
            nothing = Selection(study, [], None, request.give_up)
            notice = analyze_study(nothing, request.results, models, request.order, started)
            return _report(notice, None, spool)

        selection = select_series(study, models.series, request.choice)
        _write_series_table(take_inventory(selection), request.study, spool)
        arrival = judge_arrival(selection)
        is_settled = selection.exam and not selection.exam.has_several_adc_maps
        if is_settled and _fingerprint(selection, arrival.inputs) == request.reported:
            return Report(UNCHANGED)
        if arrival.completeness < request.least:
            return Report(WAITING, arrival.shortfall, completeness=arrival.completeness)

        result = analyze_study(selection, request.results, models, request.order, started)
        used = result.findings.inputs.values() if result.findings else []
        fingerprint = _fingerprint(selection, used, None if used else result.record["reason"])
        if fingerprint == request.reported:  # The same pair was chosen, or it is declined again.
            shutil.rmtree(result.folder)
            return Report(UNCHANGED)
        return _report(result, fingerprint, spool)


def _write_series_table(inventory: Inventory, study: str, spool: Spool) -> None:
    table = spool.series_table(study)
    table.parent.mkdir(exist_ok=True)
    with replacing(table) as draft:
        draft.write_text(json.dumps([asdict(row) for row in inventory.rows]))


def _report(result: Result, fingerprint: str | None, spool: Spool) -> Report:
    make_durable(result.folder)
    analysis_s, total_s = (result.record["timings_s"][stage] for stage in ("analysis", "total"))
    return Report(
        outcome=result.record["outcome"],
        reason=result.record["reason"],
        fingerprint=fingerprint,
        results=spool.relative(result.folder),
        files=tuple(map(spool.relative, result.dicom_files)),
        revision=result.record["revision"],
        seconds={"analysis": analysis_s, "writing": total_s - analysis_s},
    )


def _fingerprint(selection: Selection, inputs: Iterable[Scan], declined: str | None = None) -> str:
    images = [sorted(frame.sop_instance_uid for frame in scan.frames) for scan in inputs]
    patient = [sorted(spellings) for spellings in selection.study.identity.values()]
    doubts = selection.exam.doubts if selection.exam else ()
    return key_of(json.dumps([images, patient, declined, *doubts]))
