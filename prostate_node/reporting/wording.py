"""Words and colours that every result shares."""

from prostate_node import PRODUCT, __version__
from prostate_node.reporting.names import Record

TITLE = "Prostate MR analysis"
RESEARCH_USE = "For research use only. Not a medical device, and not for diagnosis."
LEARNT_FROM = {
    "simulated": "learnt from simulated lesions and has not been validated on patients",
    "real": "learnt from real lesions; its model card says how far it has been validated",
}
ANATOMY_ONLY = "Anatomy only. Lesions were NOT assessed."
NOT_A_NEGATIVE = "This is not a negative result: no search for cancer was made."
LESIONS_IN_FULL = 4
TOP_SLICES_NAMED = 3

Colour = tuple[int, int, int]
GLAND_COLOUR: Colour = (80, 200, 120)
PERIPHERAL_COLOUR: Colour = (70, 160, 255)
TRANSITION_COLOUR: Colour = (250, 210, 70)
LESION_COLOUR: Colour = (255, 70, 70)

LESION_COLUMNS = ("Lesion", "Score", "Zone", "Sextants", "RL x AP x SI, mm", "mL", "ADC, um2/s")


def validation(record: Record) -> str:
    return f"The lesion model {LEARNT_FROM[record['lesion_model_learnt_from']]}."


def limits(record: Record) -> str:
    return (
        f"{validation(record)} "
        "Its scores are neither probabilities nor PI-RADS categories. Not made for treated glands, "
        "endorectal coils, poor images, or cancers that MRI does not show."
    )


def patient_score_line(record: Record) -> str | None:
    """Radiologists are shown method B's scores only when they were fitted on real patients."""
    if record["patient_score_from"] != "real patients":
        return None
    top = sorted(record["slice_scores"], key=lambda each: -each["score"])[:TOP_SLICES_NAMED]
    slices = "; ".join(
        f"{image_name(record, each['t2_slice'], each['image_number'])} ({each['score']:.2f})"
        for each in top
    )
    return (
        f"Patient score {record['patient_score']:.2f}, from 0 to 1: not a probability, and fitted "
        f"on {record['patient_score_fitted_on']} patients. Highest slice scores: {slices}."
    )


def image_name(record: Record, t2_slice: int, image_number: int | None) -> str:
    series = record["inputs"]["t2"]["series_number"]
    image = f"slice {t2_slice + 1}" if image_number is None else f"image {image_number}"
    return f"T2 {image}" if series is None else f"T2 series {series}, {image}"


def headline(record: Record) -> str:
    """Never says "no cancer", and never lets "not assessed" pass for "none marked"."""
    count = len(record["lesions"])
    if record["outcome"] == "declined":
        return "Not analysed."
    if record["outcome"] != "complete":
        return ANATOMY_ONLY
    if not count:
        return "No lesion marked. This does not rule out cancer."
    return f"{count} {'lesion' if count == 1 else 'lesions'} marked."


def summary(record: Record) -> str:
    others = len(record["lesions"]) - LESIONS_IN_FULL
    more = (
        f"The {LESIONS_IN_FULL} with the highest scores are described; the segmentation and the "
        f"overlay show {others} more."
    )
    return " ".join(filter(None, [headline(record), record["reason"], more * (others > 0)]))


def revision_line(record: Record) -> str:
    number: int = record["revision"]
    issued = f"Revision {number}, issued {record['issued_at'][:16].replace('T', ' ')}."
    return issued + f" It replaces revision {number - 1}." * (number > 1)


def psa_line(record: Record) -> str | None:
    if record["psa_ng_ml"] is None:
        return None
    return (
        f"PSA {record['psa_ng_ml']:g} ng/mL, as entered. "
        f"PSA density {record['psa_density_ng_ml2']:.3f} ng/mL²."
    )


def lesion_lines(record: Record, lesion: Record) -> list[str]:
    line, place = lesion["longest_axial"], f"{lesion['side']} {lesion['zone']} zone"
    image = image_name(record, line["t2_slice"], line["image_number"])
    mean, lowest = lesion["mean_adc_um2_s"], lesion["lowest_decile_adc_um2_s"]
    return [
        f"Lesion {lesion['number']}: {place}, score {lesion['score']:.2f}",
        f"Longest axial {line['length_mm']:.0f} mm, on {image}",
        f"{_size(lesion)} mm (RL x AP x SI), {lesion['volume_ml']:.2f} mL",
        f"ADC {mean:.0f} µm²/s, lowest decile {lowest:.0f}",
        f"Sectors: {', '.join(lesion['sectors'])}",
        f"Sextants: {', '.join(lesion['sextants'])}",
    ]


def gland_line(record: Record) -> str:
    gland = record["gland"]
    return (
        f"Gland volume {gland['volume_ml']:.1f} mL (peripheral zone {gland['peripheral_ml']:.1f}, "
        f"transition zone {gland['transition_ml']:.1f}); {_size(gland)} mm, RL x AP x SI."
    )


def series_used(record: Record) -> str:
    names = {"t2": "T2", "adc": "ADC", "high_b": "high-b"}
    used = [
        names[role] + ("" if scan["series_number"] is None else f" series {scan['series_number']}")
        for role, scan in record["inputs"].items()
        if scan
    ]
    return ", ".join(used)


def method(record: Record) -> str:
    return (
        f"Analysed {series_used(record)} with {PRODUCT} {__version__}, "
        f"models {record['bundle_version']}. Volumes are of the segmentation. {limits(record)}"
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
