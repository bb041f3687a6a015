"""Choose the axial T2, and the ADC maps and high-b images that belong together."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from math import inf

from prostate_node.pipeline.choice import SeriesChoice
from prostate_node.pipeline.dicom.roles import Classified, Role, classify
from prostate_node.pipeline.dicom.scans import fitted_adc, plain_scan, weighted_scan
from prostate_node.pipeline.dicom.stacks import Stack
from prostate_node.pipeline.dicom.studies import Study
from prostate_node.pipeline.errors import Declined
from prostate_node.pipeline.exam import DiffusionPair, Exam, Scan
from prostate_node.pipeline.models.appearance import AppearanceModel
from prostate_node.pipeline.models.preprocessing import MIN_HIGH_B_VALUE, STANDARD_B_VALUE

SMALL_FIELD_MM = 260
THICK_SLICE_MM = 5
# A scan that was stopped early has no gap; it shows by being shorter than its repeat.
STOPPED_EARLY_SHARE = 0.85
MAX_PAIRS = 16

WEIGHTED = (Role.DWI, Role.DWI_COMPUTED)


def select_exam(study: Study, model: AppearanceModel, choice: SeriesChoice) -> Exam:
    for attribute, spellings in study.identity.items():
        if len(spellings) > 1:
            raise Declined(f"The images of this study disagree on the {attribute}.")
    entries = classify(study, model)
    t2s = _candidates(entries, [Role.T2_AXIAL], choice.t2)
    adcs = _candidates(entries, [Role.ADC], choice.adc)
    weighted = _candidates(entries, WEIGHTED, choice.high_b)
    if not _whole(t2s):
        raise Declined(" ".join(_defects(t2s)) or _why_no_t2(study))

    t2 = _best_t2(_whole(t2s))
    sources = _whole(_candidates(entries, [Role.DWI], None))
    maps = [plain_scan(entry.stack) for entry in _whole(adcs)]
    if not isinstance(choice.adc, int):
        maps += _fitted_maps([entry.stack for entry in sources])
    pairs = _pair_up(maps, _whole(weighted), t2.stack.first.plane.frame_of_reference)
    defects = _defects([*adcs, *weighted])
    guessed = f"Series {t2.stack.series.number} was taken for the T2 by its look, not its tags."
    return Exam(
        t2=plain_scan(t2.stack),
        diffusion=tuple(pairs[:MAX_PAIRS]),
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


def _best_t2(entries: list[Classified]) -> Classified:
    def rank(entry: Classified) -> tuple[float, ...]:
        stack = entry.stack
        longest = max(
            len(other.stack.slices)
            for other in entries
            if abs(other.stack.grid.spacing_zyx_mm - stack.grid.spacing_zyx_mm).max() < 0.05
        )
        return (
            stack.grid.spacing_zyx_mm[0] <= THICK_SLICE_MM,
            stack.grid.extent_zyx_mm[1:].min() <= SMALL_FIELD_MM,
            len(stack.slices) >= STOPPED_EARLY_SHARE * longest,
            not entry.by_pixels,
            stack.first.acquired_s,
            stack.series.number or 0,
        )

    return max(entries, key=rank)


def _fitted_maps(acquired: list[Stack]) -> Iterator[Scan]:
    """One fit for each series that allows it; else one across series that differ only in b."""
    groups: dict[Stack, list[Stack]] = {}
    for stack in acquired:
        alike = (
            leader
            for leader in groups
            if leader.grid.matches(stack.grid) and leader.contrast.echo_ms == stack.contrast.echo_ms
        )
        groups.setdefault(next(alike, stack), []).append(stack)
    for group in groups.values():
        each_series = dict.fromkeys(stack.series for stack in group)
        fits = [fitted_adc([s for s in group if s.series == series]) for series in each_series]
        yield from filter(None, fits if any(fits) else [fitted_adc(group)])


def _pair_up(maps: list[Scan], weighted: list[Classified], t2_frame: str) -> list[DiffusionPair]:
    images = [
        (weighted_scan(entry.stack), entry.role == Role.DWI)
        for entry in weighted
        if (b_value := entry.stack.contrast.b_value) is None or b_value >= MIN_HIGH_B_VALUE
    ]
    # When a series began: its b-values are acquired minutes apart, and its ADC is dated the first.
    began: dict[str, float] = {}
    for frame in [adc.frames[0] for adc in maps] + [entry.stack.first for entry in weighted]:
        began[frame.series.uid] = min(frame.acquired_s, began.get(frame.series.uid, inf))

    def distance(adc: Scan, image: Scan) -> tuple[float, ...]:
        a, b = adc.frames[0].series, image.frames[0].series
        numbers_apart = abs((a.number or 0) - (b.number or 0))
        return not adc.grid.matches(image.grid), abs(began[a.uid] - began[b.uid]), numbers_apart

    def rank(adc: Scan, image: Scan, acquired: bool) -> tuple[float, ...]:
        rivals = [other for other in maps if bool(other.fitted_to) == bool(adc.fitted_to)]
        series = adc.frames[0].series
        return (
            adc.frame_of_reference == image.frame_of_reference == t2_frame,
            not adc.fitted_to,
            distance(adc, image) == min(distance(other, image) for other in rivals),
            adc.grid.extent_zyx_mm[1:].min() <= SMALL_FIELD_MM,
            began[series.uid],
            series.number or 0,
            adc.grid.matches(image.grid),
            -abs(image.b_value - STANDARD_B_VALUE) if image.b_value else -inf,
            acquired,
            image.series_number or 0,
        )

    ranked = sorted(
        (
            (adc, image, acquired)
            for adc in maps
            for image, acquired in images
            if adc.frame_of_reference == image.frame_of_reference
        ),
        key=lambda pair: rank(*pair),
        reverse=True,
    )
    return [DiffusionPair(adc, image) for adc, image, _ in ranked]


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
    return "The study has no axial T2 series without fat suppression."


def _why_no_pair(maps: list[Scan], weighted: list[Classified]) -> str:
    if maps:
        return (
            f"The ADC map has no diffusion image of b = {MIN_HIGH_B_VALUE} or more to go with it."
        )
    if weighted:
        return "The study has no ADC map, nor two acquired b-values to compute one from."
    return "The study has no axial diffusion series."
