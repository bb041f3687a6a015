"""Write one study's results into its folder."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path

from pydicom.dataset import Dataset

from prostate_node import PRODUCT
from prostate_node.pipeline.findings import Findings, Outcome
from prostate_node.pipeline.itk import write_volume
from prostate_node.reporting import names
from prostate_node.reporting.captures import make_capture, make_document
from prostate_node.reporting.names import Kind, Record, Series
from prostate_node.reporting.notices import make_not_analysed
from prostate_node.reporting.objects import Maker
from prostate_node.reporting.order import Order
from prostate_node.reporting.pdf import as_picture, make_pdf
from prostate_node.reporting.picture import draw_overview, draw_slice
from prostate_node.reporting.record import analysis_id
from prostate_node.reporting.revision import next_revision
from prostate_node.reporting.rtstruct import make_structures
from prostate_node.reporting.seg import make_segmentations
from prostate_node.reporting.sr import make_report
from prostate_node.reporting.suspicion import make_map
from prostate_node.reporting.views import Views
from prostate_node.reporting.wording import OUTCOME_TAGS


def write_results(
    findings: Findings | None, record: Record, header: Dataset | None, folder: Path, order: Order
) -> Record:
    """Returns the record with its revision. DICOM objects are made only where there is a header."""
    identity = analysis_id(record, findings, header)
    revision = next_revision(identity, order.earlier or folder, order.last_sent)
    record = record | revision.as_record()
    tag = OUTCOME_TAGS.get(record["outcome"])
    maker = Maker(header, revision, record["bundle_version"], tag) if header else None
    names.clear_results(folder)
    if findings:
        views = Views(findings)
        record["overlay_t2_slices"] = views.slices
        _write_findings(findings, record, views, folder, maker, order.also)
    elif maker:  # So that silence is never read as a negative.
        _save(make_not_analysed(record["reason"], maker), names.NOT_ANALYSED, folder, maker)
    return record


def write_record(record: Record, folder: Path) -> None:
    """Written last, so that a folder with a record is whole."""
    (folder / names.RECORD).write_text(json.dumps(record, indent=2) + "\n")


def _write_findings(
    findings: Findings,
    record: Record,
    views: Views,
    folder: Path,
    maker: Maker | None,
    also: Collection[str],
) -> None:
    note = f"{PRODUCT} models {findings.bundle_version}, research use only"
    write_volume(findings.zones, folder / names.ZONES, note)
    if findings.assessment:
        write_volume(findings.assessment.mask, folder / names.LESIONS, note)
    if findings.outcome == Outcome.LIMITED:
        write_volume(findings.quality.unassessed, folder / names.UNASSESSED, note)

    draw_overview(views, record).save(folder / names.PICTURE, compress_level=1)
    pdf = make_pdf(record, views, maker.header if maker else None)
    (folder / names.PDF).write_bytes(pdf)
    if maker:
        for series, result in (
            *_for_programs(findings, record, maker, also),
            *_for_any_viewer(findings, record, views, pdf, maker),
        ):
            _save(result, series, folder, maker)


def _for_programs(
    findings: Findings, record: Record, maker: Maker, also: Collection[str]
) -> Iterator[tuple[Series, Dataset]]:
    segs = make_segmentations(findings, maker)
    yield names.GLAND_SEG, segs.gland
    yield names.ZONES_SEG, segs.zones
    if segs.lesions:
        yield names.LESIONS_SEG, segs.lesions
    if segs.unassessed:
        yield names.UNASSESSED_SEG, segs.unassessed
    yield names.SR, make_report(record, findings, segs, maker)
    if Kind.RTSTRUCT in also:
        yield names.RTSTRUCT, make_structures(findings, record, maker)
    if Kind.MAP in also and findings.assessment:
        yield names.MAP, make_map(findings.assessment.suspicion, findings.t2, maker)


def _for_any_viewer(
    findings: Findings, record: Record, views: Views, pdf: bytes, maker: Maker
) -> Iterator[tuple[Series, Dataset]]:
    yield names.DOCUMENT, make_document(pdf, maker)
    yield names.OVERLAY, make_capture(as_picture(pdf), names.OVERLAY, 1, maker, names_patient=True)
    for instance, z in enumerate(views.slices, 2):
        picture = draw_slice(views, record, z, findings.t2.image_number(z))
        yield names.OVERLAY, make_capture(picture, names.OVERLAY, instance, maker)


def _save(result: Dataset, series: Series, folder: Path, maker: Maker) -> None:
    path = folder / series.file(int(result.InstanceNumber))
    maker.finish(result, series).save_as(path, enforce_file_format=True)
