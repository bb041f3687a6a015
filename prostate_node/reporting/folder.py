"""Write one study's results into its folder."""

import json
from pathlib import Path

from prostate_node.pipeline.findings import Findings
from prostate_node.pipeline.itk import write_volume
from prostate_node.reporting.names import DICOM, LESIONS, PDF, PICTURE, RECORD, ZONES, Record
from prostate_node.reporting.pdf import make_pdf
from prostate_node.reporting.picture import draw_overview
from prostate_node.reporting.seg import make_segmentations
from prostate_node.reporting.sources import study_header
from prostate_node.reporting.sr import make_report
from prostate_node.reporting.wording import PRODUCT


def write_results(findings: Findings, record: Record, folder: Path) -> None:
    note = f"{PRODUCT} models {findings.bundle_version}, research use only"
    write_volume(findings.zones, folder / ZONES, note)
    if findings.assessment:
        write_volume(findings.assessment.mask, folder / LESIONS, note)

    header = study_header(findings.t2) if findings.t2.frames else None
    picture = draw_overview(findings)
    picture.save(folder / PICTURE, compress_level=1)
    (folder / PDF).write_bytes(make_pdf(record, picture, header))

    if header:
        segs = make_segmentations(findings, header)
        report = make_report(record, findings.inputs.values(), segs, header)
        for name, result in zip(DICOM, (segs.gland, segs.zones, segs.lesions, report), strict=True):
            if result:
                result.update(header)  # highdicom respells dates and names.
                result.save_as(folder / name)


def write_record(record: Record, folder: Path) -> None:
    """Written last, so that a folder with a record is whole."""
    (folder / RECORD).write_text(json.dumps(record, indent=2) + "\n")
