"""A study's series as a table: what each is, why, and which would be tried first."""

from collections import defaultdict
from dataclasses import dataclass

from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice
from prostate_node.pipeline.dicom.frames import Series
from prostate_node.pipeline.dicom.roles import Classified, Role
from prostate_node.pipeline.dicom.selection import check_study, select_among
from prostate_node.pipeline.dicom.studies import Study
from prostate_node.pipeline.errors import Declined
from prostate_node.pipeline.exam import Scan
from prostate_node.pipeline.keys import key_of


@dataclass(frozen=True)
class Row:
    series_number: int | None
    description: str
    role: Role
    b_values: list[int]
    slices: int
    chosen_as: list[str]
    reason: str


@dataclass(frozen=True)
class Inventory:
    key: str
    rows: list[Row]
    problem: str | None
    """Why the study would be declined, or get no search for lesions."""


def take_inventory(
    study: Study, classified: list[Classified], choice: SeriesChoice = AUTOMATIC
) -> Inventory:
    chosen, problem = _first_choice(study, classified, choice)
    parts = defaultdict(list)
    for entry in classified:
        parts[entry.stack.series, entry.role].append(entry)
    rows = [_row(series, role, entries, chosen) for (series, role), entries in parts.items()]
    rows += [
        Row(series.number, series.description, Role.OTHER, [], 0, [], f"left out: {cause}")
        for series, cause in study.left_out.items()
    ]
    return Inventory(key_of(study.uid), sorted(rows, key=lambda r: r.series_number or 0), problem)


def _first_choice(
    study: Study, entries: list[Classified], choice: SeriesChoice
) -> tuple[dict[str, Scan], str | None]:
    try:
        check_study(study)
        exam = select_among(study, entries, choice)
    except Declined as reason:
        return {}, str(reason)
    if not exam.diffusion:
        return {"t2": exam.t2}, exam.why_no_diffusion
    return {"t2": exam.t2} | vars(exam.diffusion[0]), None


def _row(series: Series, role: Role, entries: list[Classified], chosen: dict[str, Scan]) -> Row:
    stacks = [entry.stack for entry in entries]
    frames = {frame for stack in stacks for frame in stack.slices[0]}
    b_values = {stack.contrast.b_value for stack in stacks} if role.startswith("dwi") else set()
    remarks = [entry.reason for entry in entries]
    if role != Role.LOCALIZER:
        remarks += [f"it {stack.defect}" for stack in stacks if stack.defect]
    return Row(
        series_number=series.number,
        description=series.description,
        role=role,
        b_values=sorted(b for b in b_values if b is not None),
        slices=max(len(stack.slices) for stack in stacks),
        chosen_as=[name for name, scan in chosen.items() if scan.frames[0] in frames],
        reason="; ".join(dict.fromkeys(remarks)),
    )
