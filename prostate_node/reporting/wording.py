"""Words and colours that every result shares."""

from prostate_node import __version__
from prostate_node.reporting.names import Record

PRODUCT = "prostate-node"
RESEARCH_USE = "For research use only. Not a medical device, and not for diagnosis."
LEARNT_FROM = {
    "simulated": "learnt from simulated lesions and has not been validated on patients",
    "real": "learnt from real lesions; its model card says how far it has been validated",
}
TOP_SLICES_NAMED = 3

Colour = tuple[int, int, int]
GLAND_COLOUR: Colour = (80, 200, 120)
PERIPHERAL_COLOUR: Colour = (70, 160, 255)
TRANSITION_COLOUR: Colour = (250, 210, 70)
LESION_COLOUR: Colour = (255, 70, 70)

LESION_COLUMNS = ("Lesion", "Score", "Zone", "Sextants", "RL x AP x SI, mm", "mL", "ADC, um2/s")


def limits(record: Record) -> str:
    return (
        f"The lesion model {LEARNT_FROM[record['lesion_model_learnt_from']]}. "
        "Its scores are neither probabilities nor PI-RADS categories. Not made for treated glands, "
        "endorectal coils, poor images, or cancers that MRI does not show."
    )


def patient_score_line(record: Record) -> str | None:
    """Radiologists are shown method B's scores only when they were fitted on real patients."""
    if record["patient_score_from"] != "real patients":
        return None
    top = sorted(record["slice_scores"], key=lambda each: -each["score"])[:TOP_SLICES_NAMED]
    slices = ", ".join(f"{_slice_name(each)} ({each['score']:.2f})" for each in top)
    return (
        f"Patient score {record['patient_score']:.2f}, from 0 to 1: not a probability, and fitted "
        f"on {record['patient_score_fitted_on']} patients. Highest slice scores: {slices}."
    )


def _slice_name(scored: Record) -> str:
    image = scored["image_number"]
    return f"T2 slice {scored['t2_slice'] + 1}" if image is None else f"T2 image {image}"


def summary(record: Record) -> str:
    """Never says "no cancer", and never lets "not assessed" pass for "none marked"."""
    if record["outcome"] != "complete":
        return f"Lesions were NOT assessed. {record['reason']}"
    count = len(record["lesions"])
    if not count:
        return "No lesion marked. This does not rule out cancer."
    return f"{count} {'lesion' if count == 1 else 'lesions'} marked."


def gland_line(record: Record) -> str:
    gland = record["gland"]
    return (
        f"Gland {gland['volume_ml']:.1f} mL (peripheral zone {gland['peripheral_ml']:.1f}, "
        f"transition zone {gland['transition_ml']:.1f}); {_size(gland)} mm, RL x AP x SI."
    )


def method(record: Record) -> str:
    names = {"t2": "T2", "adc": "ADC", "high_b": "high-b"}
    used = [
        names[role] + ("" if scan["series_number"] is None else f" series {scan['series_number']}")
        for role, scan in record["inputs"].items()
        if scan
    ]
    return (
        f"Analysed {', '.join(used)} with {PRODUCT} {__version__}, "
        f"models {record['bundle_version']}. {limits(record)}"
    )


def lesion_row(lesion: Record) -> tuple[str, ...]:
    """The cells under `LESION_COLUMNS`."""
    return (
        str(lesion["number"]),
        f"{lesion['score']:.2f}",
        lesion["zone"],
        ", ".join(lesion["sextants"]),
        _size(lesion),
        f"{lesion['volume_ml']:.2f}",
        f"{lesion['mean_adc_um2_s']:.0f}",
    )


def _size(measured: Record) -> str:
    return " x ".join(f"{mm:.0f}" for mm in measured["diameters_mm"].values())
