"""A cohort's figures, as `evaluation.json` holds them."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from prostate_node.pipeline.models.plan import PUBLISHED_RULES
from prostate_node.training.data.splits import patients_of
from prostate_node.training.evaluation.agreement import Agreement
from prostate_node.training.evaluation.protocol import (
    Figures,
    detection_figures,
    measurement_agreement,
)
from prostate_node.training.evaluation.scoring import Scored
from prostate_node.training.evaluation.statistics import Estimate, Ranking, Resamples

FORMAT = 1
PARTS = ("gland", "peripheral", "transition", "lesions")


def summarise(cohort: Sequence[Scored]) -> Figures:
    """Each figure is of the cases that have the labels for it. A failed case counts as empty."""
    outlined = [scored for scored in cohort if scored.detections]
    return {
        "format": FORMAT,
        "cases": len(cohort),
        "patients": len(patients_of([scored.case for scored in cohort])),
        "with_cancer": sum(bool(scored.case.facts.significant) for scored in cohort),
        "simulated_cases": sum(scored.case.facts.simulated for scored in cohort),
        "model_labelled": sorted({m for s in cohort for m in s.case.facts.model_labelled}),
        "failures": {scored.case.name: scored.failure for scored in cohort if scored.failure},
        "segmentation": _segmentation(cohort),
        "gland_bland_altman": measurement_agreement([s.glands for s in cohort if s.glands]),
        "ranking": _rankings(cohort),
        "detection": _detection(outlined) if outlined else {},
        "each_case": {scored.case.name: _one_case(scored) for scored in cohort},
    }


def as_json(value: Any) -> Any:
    """Plain types, with null for what is undefined."""
    match value:
        case Estimate():
            return as_json(asdict(value))
        case dict():
            return {key: as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [as_json(item) for item in value]
        case np.generic():
            return as_json(value.item())
        case float():
            return float(f"{value:.6g}") if np.isfinite(value) else None
    return value


def _resamples(cohort: Sequence[Scored]) -> Resamples:
    patients = patients_of([scored.case for scored in cohort])
    number = {case.folder: n for n, patient in enumerate(patients) for case in patient}
    # Simulated patients are drawn independently, given their few backgrounds.
    if all(scored.case.facts.simulated for scored in cohort):
        return Resamples(np.arange(len(cohort)))
    return Resamples(np.array([number[scored.case.folder] for scored in cohort]))


def _segmentation(cohort: Sequence[Scored]) -> Figures:
    figures = {}
    for part in PARTS:
        if having := [scored for scored in cohort if part in scored.overlaps]:
            resamples, values = _resamples(having), np.array([s.overlaps[part] for s in having])
            means = {
                name: resamples.mean(values[:, [n]].tolist())
                for n, name in enumerate(Agreement._fields)
            }
            figures[part] = {"cases": len(having), "median_dice": np.median(values[:, 0]), **means}
    return figures


def _detection(cohort: Sequence[Scored]) -> Figures:
    facts, resamples = [scored.case.facts for scored in cohort], _resamples(cohort)
    reported = [scored.detections for scored in cohort if scored.detections]
    published = [d.only(PUBLISHED_RULES.keep([m.volume_ml for m in d.marks])) for d in reported]
    return {
        "as_reported": detection_figures(reported, facts, resamples),
        "published_rules": detection_figures(published, facts, resamples),
    }


def _rankings(cohort: Sequence[Scored]) -> Figures:
    def of_patient(scored: Scored, score: float | None) -> list[tuple[float, bool]]:
        truth = scored.case.facts.significant
        return [] if score is None or truth is None else [(score, truth)]

    items = {
        "pi_cai_auroc": [of_patient(scored, scored.top_score) for scored in cohort],
        "slice_auc": [scored.slices for scored in cohort],
        "patient_auc": [of_patient(scored, scored.patient_score) for scored in cohort],
    }
    figures, resamples = {}, _resamples(cohort)
    for name, of_cases in items.items():
        ranking = Ranking.of_cases(of_cases)
        true, false = ranking.counts()
        if true[-1] and false[-1]:
            curve = {
                "false_rate": (false / false[-1]).tolist(),
                "true_rate": (true / true[-1]).tolist(),
            }
            figures[name] = {"estimate": resamples.estimate(ranking.auc), "roc": curve}
    lesions = Ranking.of_cases(
        [s.detections.pi_cai_items() if s.detections else [] for s in cohort]
    )
    if lesions.counts()[0][-1]:
        figures["pi_cai_ap"] = {"estimate": resamples.estimate(lesions.average_precision)}
    return figures


def _one_case(scored: Scored) -> Figures:
    found = scored.detections
    return {
        "significant": scored.case.facts.significant,
        "dice": {part: overlap.dice for part, overlap in scored.overlaps.items()},
        "lesion_counts": dict(found.lesion_counts()) if found else None,
        "patient_outcome": found.patient_outcome() if found else None,
        "top_lesion_score": scored.top_score,
        "patient_score": scored.patient_score,
    }
