"""What the name of a segment or a label says that it marks."""

import re
from enum import IntEnum

from prostate_node.training.data.cases import UNZONED


class Part(IntEnum):
    """What a label marks. The first three are also the values of a zones mask."""

    PERIPHERAL = 1
    TRANSITION = 2
    GLAND = UNZONED
    LESION = 4
    """A finding whose pathology is not stated."""
    CANCER = 5
    """Stated to be significant cancer: ISUP grade 2 or more."""
    BENIGN = 6
    """Stated to be benign, or cancer of ISUP grade 1."""
    UNKNOWN = 7
    """Its name says nothing, so it may be a cancer."""


ANATOMY = (Part.PERIPHERAL, Part.TRANSITION, Part.GLAND)

LESION = (
    r"lesion|tumou?r|cancer|carcinoma|neoplasm|malignan|target|finding|suspicious|nodule|pi ?rads"
    r"|\b(n?cs|ns|cis)?pca\b|\b(gtv|dil|isup|gleason|ggg?|gs|grade group)(\b|\d)"
)
BENIGN_DISEASE = r"\bbph\b|hyperplasia|prostatitis|inflammat|\bcysts?\b|atroph|\b(hg)?pin\b"
NOT_SIGNIFICANT = (
    r"benign|insignificant|indolent|negative|false positive|low grade|\b(ncs|ns|cis)pca\b"
    r"|\b(no|non|not) ?(clinically )?(significant|cs|pca|cancer|malignan)"
)
SIGNIFICANT = r"\bcs ?pca?\b|\bsignificant (prostate )?(cancer|carcinoma|tumou?r|pca)"
DOUBT = (
    r"suspect|suspici|possib|probabl|likely|predict|candidate|rule out|unconfirmed|\b(or|vs|not)\b"
)
# The first that matches. As in PI-CAI and NCI-ISBI, all that is not peripheral is "transition".
ORGANS = (
    (r"peripheral|\bpz\b", Part.PERIPHERAL),
    (r"transition|central|fibromuscular|stroma|\b(tz|cz|cg|as|afs|afms)\b", Part.TRANSITION),
    (r"urethra|vesicle|bladder|rect(um|al)|bundle|bulb|femur|background|\b(sv|nvb|bg)\b", None),
    (r"prostate|gland|\bwg$", Part.GLAND),
)

GRADE = re.compile(
    r"\b(?P<scale>isup|ggg?|grade group|gleason|gs)(?: |grade|group|score|gg|:)*"
    r"(?P<bound>[<>]=?|[≤≥])? ?=? ?(?P<first>\d+)(?: ?\+ ?(?P<second>[1-5]))?"
    r"(?P<upwards> ?\+| or (?:more|higher|above))?(?: ?(?:-|/|to|or|and|,) ?(?P<last>\d+))?"
)


def part_named(name: str) -> Part | None:
    """None for another organ. "Lesion", "tumour" and even "cancer" do not state a grade."""
    words = re.sub(r"[\W_]+", " ", name.casefold()).strip()
    if re.search(f"{LESION}|{BENIGN_DISEASE}|{SIGNIFICANT}", words):
        return _pathology(name, words)
    unnamed = Part.BENIGN if words == "benign" else Part.UNKNOWN
    return next((part for pattern, part in ORGANS if re.search(pattern, words)), unnamed)


def _pathology(name: str, words: str) -> Part:
    text = name.casefold().replace("_", " ")
    stated = {significant for grade in GRADE.finditer(text) for significant in _allowed_by(grade)}
    rest = re.sub(NOT_SIGNIFICANT, "", words)
    if rest != words or re.search(BENIGN_DISEASE, words):
        stated.add(False)
    if re.search(SIGNIFICANT, rest):
        stated.add(True)
    doubted = "?" in name or re.search(DOUBT, re.sub(r"or (more|higher|above)", "", rest))
    if doubted or len(stated) != 1:
        return Part.LESION
    return Part.CANCER if True in stated else Part.BENIGN


def _allowed_by(grade: re.Match[str]) -> set[bool]:
    """Whether the lowest and the highest grade that it allows are significant."""
    least_significant, top = (7, 10) if grade["scale"] in ("gleason", "gs") else (2, 5)
    value = int(grade["first"]) + int(grade["second"] or 0)
    if value > top or (top == 10 and value < 6):  # A number, or a single Gleason pattern.
        return {False, True}
    ends = {
        "<": (0, value - 1),
        "<=": (0, value),
        "≤": (0, value),
        ">": (value + 1, top),
        ">=": (value, top),
        "≥": (value, top),
    }.get(grade["bound"], (value, top if grade["upwards"] else int(grade["last"] or value)))
    return {end >= least_significant for end in ends}
