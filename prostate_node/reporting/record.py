"""`findings.json`: the findings for programs. Every other report takes its numbers from here."""

from dataclasses import asdict
from typing import Any

from prostate_node.pipeline.exam import Scan
from prostate_node.pipeline.findings import Findings, Lesion, Outcome
from prostate_node.reporting import wording
from prostate_node.reporting.names import Record

FORMAT = 1
DECIMALS = 3


def declined_record(reason: str, bundle_version: str) -> Record:
    return {
        "format": FORMAT,
        "outcome": Outcome.DECLINED.value,
        "reason": reason,
        "notice": wording.RESEARCH_USE,
        "bundle_version": bundle_version,
        "inputs": {"t2": None, "adc": None, "high_b": None},
        "gland": None,
        "lesions": [],
        "lesion_model_learnt_from": None,
        "patient_score": None,
        "patient_score_from": None,
        "patient_score_fitted_on": None,
        "slice_scores": [],
        "diffusion_mismatch_mm": None,
        "warnings": [],
    }


def findings_record(findings: Findings) -> Record:
    record: Record = declined_record("", findings.bundle_version) | {
        "outcome": findings.outcome.value,
        "reason": findings.why_not_assessed,
        "lesion_model_learnt_from": "real" if findings.learnt_real_lesions else "simulated",
        "gland": asdict(findings.gland),
        "lesions": [_lesion(lesion) for lesion in findings.lesions],
        "patient_score": findings.patient_score,
        "diffusion_mismatch_mm": findings.assessment and findings.assessment.mismatch_mm,
        "warnings": findings.warnings,
    }
    if findings.assessment:
        record |= _patient_scores(findings)
    record["notice"] += f" {wording.limits(record)}"
    record["inputs"] |= {role: _input(scan) for role, scan in findings.inputs.items()}
    return {key: _rounded(value) for key, value in record.items()}


def _patient_scores(findings: Findings) -> Record:
    if not (scored := findings.classification):
        return {"patient_score_from": "top lesion"}
    images = dict(enumerate(int(frame.number or frame.instance) for frame in findings.t2.frames))
    return {
        "patient_score_from": "real patients" if scored.real_patients else "simulated patients",
        "patient_score_fitted_on": scored.real_patients or None,
        "slice_scores": [
            asdict(each) | {"image_number": images.get(each.t2_slice) or None}
            for each in scored.slices
        ],
    }


def _lesion(lesion: Lesion) -> Record:
    sextants = [f"{side} {level}" for side, level in lesion.sextants]
    return asdict(lesion) | {"zone": lesion.zone.name.lower(), "sextants": sextants}


def _input(scan: Scan) -> Record:
    return {
        "series_number": scan.series_number,
        "b_value": scan.b_value,
        "fitted_to_b_values": scan.fitted_to or None,
    }


def _rounded(value: Any) -> Any:
    match value:
        case float():
            return round(value, DECIMALS)
        case dict():
            return {key: _rounded(item) for key, item in value.items()}
        case list() | tuple():
            return [_rounded(item) for item in value]
    return value
