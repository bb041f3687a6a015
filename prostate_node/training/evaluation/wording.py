"""An evaluation in words, for the terminal, the page and the model card alike."""

from typing import Any

from prostate_node.training.evaluation.protocol import Figures

NAMES = {
    "tp": "TP",
    "fn": "FN",
    "tn": "TN",
    "fp": "FP",
    "found": "Cancers found",
    "peripheral": "Peripheral zone",
    "transition": "Transition zone",
    "median_dice": "Median Dice",
    "dice_of_found": "Dice of found cancers",
    "marks_a_cancer_free_study": "Marks a cancer-free study",
    "hausdorff_mm": "Hausdorff, mm",
    "average_distance_mm": "Average distance, mm",
    "chi_square_p": "p (χ²)",
    "wilcoxon_p": "p (Wilcoxon)",
    "right_left_mm": "Right-left, mm",
    "antero_posterior_mm": "Antero-posterior, mm",
    "supero_inferior_mm": "Supero-inferior, mm",
    "volume_ml": "Volume, mL",
    "mean_adc_um2_s": "Mean ADC, µm²/s",
    "pi_cai_auroc": "PI-CAI AUROC (top lesion score)",
    "pi_cai_ap": "PI-CAI average precision",
    "slice_auc": "Slice AUC (method B)",
    "patient_auc": "Patient AUC (patient score)",
}


def name_of(key: str) -> str:
    return NAMES.get(key) or (key if ":" in key else key.replace("_", " ").capitalize())


def shown(value: Any) -> str:
    match value:
        case None | {"value": None}:
            return "n/a"
        case {"value": middle, "low": None}:
            return shown(middle)
        case {"value": middle, "low": low, "high": high}:
            return f"{shown(middle)} ({shown(low)} to {shown(high)})"
        case float() if 0 < value < 0.001:
            return "< 0.001"
        case float():
            return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"
    return str(value)


def headlines(figures: Figures) -> dict[str, str]:
    lines = {f"{name_of(part)} Dice": of["dice"] for part, of in figures["segmentation"].items()}
    lines |= {name_of(key): of["estimate"] for key, of in figures["ranking"].items()}
    if detection := figures["detection"].get("as_reported"):
        lines |= {
            "Lesion sensitivity": detection["lesion"]["sensitivity"],
            "False marks a study": detection["lesion"]["false_marks_a_study"],
            "Patient sensitivity": detection["patient"]["sensitivity"],
            "Patient specificity": detection["patient"]["specificity"],
        }
    return {name: shown(value) for name, value in lines.items() if value["value"] is not None}


def cohort_lines(figures: Figures) -> list[str]:
    """What was scored, and all that limits what the figures mean."""
    unknown, made = figures["training_patients_unknown"], figures["model_labelled"]
    lines = {
        f"{figures['cases']} cases of {figures['patients']} patients; "
        f"{figures['with_cancer']} cases are known to have cancer.": True,
        f"{figures['simulated_cases']} cases are SIMULATED, and say nothing of real accuracy.": (
            figures["simulated_cases"]
        ),
        "Each case was scored only by networks that did not train on it.": figures[
            "cross_validated"
        ],
        f"{figures['skipped_as_known']} cases of training patients were skipped.": (
            figures["skipped_as_known"]
        ),
        f"Reference {' and '.join(made)} are model-labelled.": made,
        f"{len(figures['failures'])} cases failed, and count as empty results.": figures[
            "failures"
        ],
        f"Who the {', '.join(unknown)} learnt from is not recorded: "
        "make sure that these patients were not among them.": unknown,
    }
    return [line for line, applies in lines.items() if applies]
