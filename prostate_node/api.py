"""The Python interface: what `prostate-node analyze` does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from os import PathLike
from pathlib import Path
from time import perf_counter

from prostate_node.pipeline.analysis import analyse
from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice
from prostate_node.pipeline.dicom.selection import select_exam
from prostate_node.pipeline.dicom.studies import Study, each_study
from prostate_node.pipeline.errors import Declined, UsageError
from prostate_node.pipeline.exam import Exam, exam_from_volumes
from prostate_node.pipeline.findings import Findings
from prostate_node.pipeline.keys import key_of
from prostate_node.pipeline.models.bundle import Bundle, load_bundle
from prostate_node.reporting.folder import write_record, write_results
from prostate_node.reporting.names import DICOM, Record, clear_results
from prostate_node.reporting.record import declined_record, findings_record

__all__ = [
    "Result",
    "SeriesChoice",
    "UsageError",
    "analyze",
    "analyze_each",
    "analyze_volumes",
    "load_bundle",
]

AnyPath = str | PathLike[str]
_starter = cache(load_bundle)


@dataclass(frozen=True)
class Result:
    folder: Path
    record: Record
    """What findings.json holds."""
    findings: Findings | None
    """None when the study was declined."""

    @property
    def dicom_files(self) -> list[Path]:
        return [self.folder / name for name in DICOM if (self.folder / name).exists()]


def analyze(
    *inputs: AnyPath, out: AnyPath, models: Bundle | None = None, choice: SeriesChoice = AUTOMATIC
) -> list[Result]:
    """Analyse every study in these DICOM folders or zips, each into its own folder under `out`."""
    return list(analyze_each(*inputs, out=out, models=models, choice=choice))


def analyze_each(
    *inputs: AnyPath, out: AnyPath, models: Bundle | None = None, choice: SeriesChoice = AUTOMATIC
) -> Iterator[Result]:
    """As `analyze`, one study at a time, for more studies than fit in memory together."""
    models = models or _starter()
    started = perf_counter()
    for study in each_study([Path(path) for path in inputs]):
        yield analyze_study(study, Path(out, key_of(study.uid)), models, choice, started)
        started = perf_counter()


def analyze_volumes(
    t2: AnyPath,
    adc: AnyPath | None = None,
    high_b: AnyPath | None = None,
    *,
    out: AnyPath,
    b_value: int | None = None,
    models: Bundle | None = None,
) -> Result:
    """Analyse NIfTI, MHA or NRRD files. Without `b_value`, it is judged from the contrast."""
    models = models or _starter()
    adc_path, high_b_path = (Path(path) if path else None for path in (adc, high_b))
    read = partial(exam_from_volumes, Path(t2), adc_path, high_b_path, b_value)
    return _run(read, Path(out, key_of(str(Path(t2).resolve()))), models, None, perf_counter())


def analyze_study(
    study: Study, folder: Path, models: Bundle, choice: SeriesChoice, started: float
) -> Result:
    read = partial(select_exam, study, models.series, choice)
    return _run(read, folder, models, study.uid, started)


def _run(
    read: Callable[[], Exam], folder: Path, models: Bundle, study_uid: str | None, started: float
) -> Result:
    findings = None
    try:
        findings = analyse(read(), models)
        record = findings_record(findings)
    except Declined as reason:
        record = declined_record(str(reason), models.version)
    analysed = perf_counter()
    clear_results(folder)
    if findings:
        write_results(findings, record, folder)
    timings = {"analysis": analysed - started, "total": perf_counter() - started}
    record |= {
        "study_instance_uid": study_uid,
        "timings_s": {stage: round(seconds, 3) for stage, seconds in timings.items()},
    }
    write_record(record, folder)
    return Result(folder, record, findings)
