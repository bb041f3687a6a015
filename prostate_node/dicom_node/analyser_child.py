"""The far end of `analyser.py`. An unforeseen error ends it, with a traceback in the log."""

import json
import os
import shutil
import signal
import sys
from dataclasses import asdict, replace
from pathlib import Path
from time import perf_counter

from pydantic import TypeAdapter

from prostate_node.api import Result, analyze_study
from prostate_node.dicom_node.ledger import Report
from prostate_node.dicom_node.logs import silence_header_warnings
from prostate_node.dicom_node.spool import make_durable
from prostate_node.pipeline.choice import SeriesChoice
from prostate_node.pipeline.dicom.studies import Study, read_studies
from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.findings import Outcome
from prostate_node.pipeline.keys import key_of
from prostate_node.pipeline.models.bundle import Bundle, load_bundle
from prostate_node.reporting.order import Order

ORDER = TypeAdapter(Order)


def main(data_dir: Path, *bundle: Path) -> None:
    # Ctrl-C and systemd signal the whole group; the node stops its child once it has drained.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    silence_header_warnings()
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    try:
        models = load_bundle(*bundle)
    except UsageError as error:
        print(json.dumps({"error": str(error)}), file=replies)
        return
    print(json.dumps({"error": None}), file=replies)
    for request in map(json.loads, sys.stdin):
        images, results = Path(request["images"]), Path(request["results"])
        choice, order = SeriesChoice(**request["choice"]), ORDER.validate_python(request["order"])
        report = _analyse(images, results, data_dir, models, choice, order)
        if report.results and report.fingerprint == request["reported"]:
            shutil.rmtree(results)
            report = replace(report, results=None, files=())
        print(json.dumps(asdict(report)), file=replies)


def _analyse(
    images: Path, results: Path, data_dir: Path, models: Bundle, choice: SeriesChoice, order: Order
) -> Report:
    started = perf_counter()
    studies = read_studies(sorted(images.glob("*.dcm")))
    if not studies:
        return Report(Outcome.DECLINED, "The study has no MR images.")
    result = analyze_study(studies[0], results, models, choice, order, started)
    make_durable(results)
    return Report(
        outcome=result.record["outcome"],
        reason=result.record["reason"],
        fingerprint=_fingerprint(studies[0], result),
        results=str(results.relative_to(data_dir)),
        files=[str(file.relative_to(data_dir)) for file in result.dicom_files],
        revision=result.record["revision"],
    )


def _fingerprint(study: Study, result: Result) -> str:
    scans = result.findings.inputs.values() if result.findings else []
    images = [sorted(frame.sop_instance_uid for frame in scan.frames) for scan in scans]
    patient = [sorted(spellings) for spellings in study.identity.values()]
    return key_of(json.dumps([images, patient, None if images else result.record["reason"]]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
