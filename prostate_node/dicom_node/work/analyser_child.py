"""The far end of `analyser.py`. An unforeseen error ends it, with a traceback in the log."""

import json
import os
import shutil
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from time import perf_counter

from prostate_node.api import Result, analyze_study, decline_study
from prostate_node.dicom_node.logs import silence_header_warnings, trace_error
from prostate_node.dicom_node.state.spool import Spool, make_durable
from prostate_node.dicom_node.work.messages import (
    FAILED,
    REQUEST,
    UNCHANGED,
    WAITING,
    Report,
    Request,
)
from prostate_node.pipeline.completeness import Completeness
from prostate_node.pipeline.dicom.arrival import judge_arrival
from prostate_node.pipeline.dicom.inventory import Inventory, take_inventory
from prostate_node.pipeline.dicom.roles import classify
from prostate_node.pipeline.dicom.studies import Study, read_studies
from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.exam import Scan
from prostate_node.pipeline.findings import Outcome
from prostate_node.pipeline.keys import key_of
from prostate_node.pipeline.models.bundle import Bundle, load_bundle

NOTICE_SAMPLE = 20


def main(data_dir: Path, *bundle: Path) -> None:
    # Ctrl-C and systemd signal the whole group; the node stops its child once it has drained.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(OSError):  # When memory runs out, the kernel is to kill this and not the node.
        Path("/proc/self/oom_score_adj").write_text("1000")
    sys.excepthook = lambda _, error, __: print(trace_error(error), file=sys.stderr)
    silence_header_warnings()
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.

    def reply(report: Report) -> None:
        print(json.dumps(asdict(report)), file=replies)

    try:
        models = load_bundle(*bundle)
    except UsageError as error:
        reply(Report(FAILED, str(error)))
        return
    reply(Report(WAITING))
    with suppress(BrokenPipeError):  # The node was killed.
        for request in map(REQUEST.validate_json, sys.stdin):
            reply(answer(request, Spool(data_dir), models))


def answer(request: Request, spool: Spool, models: Bundle) -> Report:
    started, images = perf_counter(), spool.images(request.study)
    if request.give_up:  # From a few headers only, as one of the rest may be what hung.
        images = images[:NOTICE_SAMPLE]
    if not (studies := read_studies(images)):
        outcome = WAITING if request.least > Completeness.LACKING else Outcome.DECLINED
        return Report(outcome, "The study has no MR images.")
    study = studies[0]
    if request.give_up:
        notice = decline_study(study, request.results, models, request.order, request.give_up)
        return _report(notice, None, spool)

    entries = classify(study, models.series)
    _write_series_table(take_inventory(study, entries, request.choice), request.study, spool)
    arrival = judge_arrival(study, entries, request.choice)
    if arrival.inputs and _fingerprint(study, arrival.inputs) == request.reported:
        return Report(UNCHANGED)
    if arrival.completeness < request.least:
        return Report(WAITING, arrival.shortfall, completeness=arrival.completeness)

    result = analyze_study(study, request.results, models, request.choice, request.order, started)
    used = result.findings.inputs.values() if result.findings else []
    fingerprint = _fingerprint(study, used, None if used else result.record["reason"])
    if fingerprint == request.reported:  # The first pair was unusable, or it was declined again.
        shutil.rmtree(result.folder)
        return Report(UNCHANGED)
    return _report(result, fingerprint, spool)


def _write_series_table(inventory: Inventory, study: str, spool: Spool) -> None:
    table = spool.series_table(study)
    table.parent.mkdir(exist_ok=True)
    draft = table.with_suffix(".part")
    draft.write_text(json.dumps([asdict(row) for row in inventory.rows]))
    draft.replace(table)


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


def _fingerprint(study: Study, inputs: Iterable[Scan], declined: str | None = None) -> str:
    images = [sorted(frame.sop_instance_uid for frame in scan.frames) for scan in inputs]
    patient = [sorted(spellings) for spellings in study.identity.values()]
    return key_of(json.dumps([images, patient, declined]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
