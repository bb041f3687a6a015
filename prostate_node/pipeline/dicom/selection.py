"""Choose the series to analyse, or say why there are none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice
from prostate_node.pipeline.dicom.pairing import SMALL_FIELD_MM, fitted_maps, pair_up
from prostate_node.pipeline.dicom.roles import Classified, Role, classify
from prostate_node.pipeline.dicom.rules import COARSE_PIXEL_MM
from prostate_node.pipeline.dicom.scans import plain_scan
from prostate_node.pipeline.dicom.studies import Study
from prostate_node.pipeline.errors import Declined
from prostate_node.pipeline.exam import Exam, Scan
from prostate_node.pipeline.models.appearance import AppearanceModel
from prostate_node.pipeline.models.preprocessing import MIN_HIGH_B_VALUE

THICK_SLICE_MM = 5
# A scan that was stopped early has no gap; it shows by being shorter than its repeat.
STOPPED_EARLY_SHARE = 0.85
MAX_STACKS = 1000

WEIGHTED = (Role.DWI, Role.DWI_COMPUTED)


@dataclass(frozen=True)
class Selection:
    study: Study
    entries: list[Classified]
    exam: Exam | None
    why_not: str = ""

    def require_exam(self) -> Exam:
        if self.exam is None:
            raise Declined(self.why_not)
        return self.exam


def select_series(
    study: Study, model: AppearanceModel, choice: SeriesChoice = AUTOMATIC
) -> Selection:
    entries = classify(study, model) if len(study.stacks) <= MAX_STACKS else []
    return select_among(study, entries, choice)


def select_among(study: Study, entries: list[Classified], choice: SeriesChoice) -> Selection:
    try:
        _check_study(study)
        return Selection(study, entries, _choose(study, entries, choice))
    except Declined as reason:
        return Selection(study, entries, None, str(reason))


def _check_study(study: Study) -> None:
    """Decline what no choice of series could mend."""
    for attribute, spellings in study.identity.items():
        if len(spellings) > 1:
            raise Declined(f"The images of this study disagree on the {attribute}.")
    if len(study.stacks) > MAX_STACKS:
        raise Declined(f"The study has more than {MAX_STACKS:,} series or parts of series.")


def _choose(study: Study, entries: list[Classified], choice: SeriesChoice) -> Exam:
    t2s = _candidates(entries, [Role.T2_AXIAL], choice.t2)
    adcs = _candidates(entries, [Role.ADC], choice.adc)
    weighted = _candidates(entries, WEIGHTED, choice.high_b)
    if not _whole(t2s):
        raise Declined(" ".join(_defects(t2s)) or _why_no_t2(study))

    t2 = _best_t2(_whole(t2s), _whole([*adcs, *weighted]))
    sources = _whole(_candidates(entries, [Role.DWI], None))
    maps = [plain_scan(entry.stack) for entry in _whole(adcs)]
    if not isinstance(choice.adc, int):
        maps += fitted_maps([entry.stack for entry in sources])
    t2_scan = plain_scan(t2.stack)
    pairs = pair_up(maps, _whole(weighted), t2_scan)
    defects = _defects([*adcs, *weighted])
    guessed = f"Series {t2.stack.series.number} was taken for the T2 by its look, not its tags."
    return Exam(
        t2=t2_scan,
        diffusion=pairs,
        why_no_diffusion=" ".join(defects) or _why_no_pair(maps, weighted),
        warnings=(
            *_defects(t2s),
            *(defects if pairs else []),
            *([guessed] if t2.by_pixels else []),
            *_absent_sequences(entries),
        ),
    )


def _candidates(
    entries: list[Classified], roles: Sequence[Role], wanted: int | str | None
) -> list[Classified]:
    """The axial stacks with one of these roles, or those that an admin named."""
    axial = [entry for entry in entries if entry.stack.grid.plane == "axial"]
    if isinstance(wanted, int):
        named = [entry for entry in axial if entry.stack.series.number == wanted]
        if not named:
            raise Declined(f"Series {wanted} was asked for, but is not an axial MR series here.")
    else:
        pattern = (wanted or "").casefold()
        named = [
            entry
            for entry in axial
            if pattern and fnmatchcase(entry.stack.series.description.casefold(), pattern)
        ]
    return [entry for entry in named or axial if entry.role in roles] or named


def _whole(entries: list[Classified]) -> list[Classified]:
    return [entry for entry in entries if not entry.stack.defect]


def _defects(entries: list[Classified]) -> list[str]:
    defects = {e.stack.series.number: e.stack.defect for e in entries if e.stack.defect}
    return [f"Series {number} {defect}." for number, defect in defects.items()]


def _best_t2(entries: list[Classified], diffusion: list[Classified]) -> Classified:
    diffusion_frames = {entry.stack.first.plane.frame_of_reference for entry in diffusion}

    def rank(entry: Classified) -> tuple[float, ...]:
        stack = entry.stack
        longest = max(
            len(other.stack.slices)
            for other in entries
            if abs(other.stack.grid.spacing_zyx_mm - stack.grid.spacing_zyx_mm).max() < 0.05
        )
        return (
            stack.grid.spacing_zyx_mm[0] <= THICK_SLICE_MM,
            stack.grid.spacing_zyx_mm[1:].min() <= COARSE_PIXEL_MM,
            stack.grid.extent_zyx_mm[1:].min() <= SMALL_FIELD_MM,
            len(stack.slices) >= STOPPED_EARLY_SHARE * longest,
            not entry.by_pixels,
            stack.first.plane.frame_of_reference in diffusion_frames,
            stack.first.acquired_s,
            stack.series.number or 0,
        )

    return max(entries, key=rank)


def _absent_sequences(entries: list[Classified]) -> Iterator[str]:
    present = {entry.role for entry in entries}
    asked_for = {
        "a second T2 plane": {Role.T2_SAGITTAL, Role.T2_CORONAL},
        "dynamic contrast": {Role.DYNAMIC},
    }
    if absent := [name for name, roles in asked_for.items() if not roles & present]:
        yield f"Asked for by PI-RADS v2.1 but not received, nor needed here: {', '.join(absent)}."


def _why_no_t2(study: Study) -> str:
    if not study.stacks:
        causes = "; ".join(sorted(set(study.left_out.values())))
        return "The study has no usable MR images" + (f" ({causes})." if causes else ".")
    return "The study has no axial T2 series, or only a fat-suppressed one."


def _why_no_pair(maps: list[Scan], weighted: list[Classified]) -> str:
    if maps:
        return (
            f"The ADC map has no diffusion image of b = {MIN_HIGH_B_VALUE} or more to go with it."
        )
    if weighted:
        return "The study has no ADC map, nor two acquired b-values to compute one from."
    return "The study has no axial diffusion series."
