import pytest

from prostate_node.training.data.names import Part, part_named

NAMES = {
    Part.PERIPHERAL: ["Peripheral zone of prostate", "PZ"],
    Part.TRANSITION: ["TZ_CZ", "Anterior fibromuscular stroma"],
    Part.GLAND: ["whole_gland", "Prostate"],
    None: ["Urethra of the prostate", "Seminal vesicle", "background", "Rectum"],
    Part.UNKNOWN: ["Segment_1", "ROI 2", "Herd"],
    Part.CANCER: [
        *("csPCa", "cs_PCa 2", "Clinically significant prostate cancer", "ISUP 2", "GG3"),
        *("Lesion 1 (ISUP grade group 4)", "ISUP >= 2", "ISUP>1", "ISUP 2-5", "ISUP 2 or more"),
        *("Gleason 3+4", "Gleason score 4+3=7", "GS 8", "PZ tumour, GGG 5"),
    ],
    Part.BENIGN: [
        *("Benign lesion", "benign", "BPH nodule", "Benign prostatic hyperplasia", "PZ cyst"),
        *("Prostatitis", "ISUP 1", "ISUP<2", "Gleason 3+3", "Cancer, Gleason 6", "ncsPCa"),
        *("non-csPCa", "Clinically insignificant cancer", "Non-significant cancer", "No cancer"),
        *("not clinically significant cancer", "nonsignificant_tumor", "Lesion, biopsy negative"),
    ],
    Part.LESION: [
        *("PZ lesion 2", "Lesion1", "Tumour", "Prostate cancer", "PI-RADS 5", "Target 1", "GTV"),
        *("Suspected csPCa", "csPCa?", "ISUP >= 1", "ISUP 1-2", "Lesion, not benign?"),
        *("BPH or cancer", "Benign lesion ISUP 3", "Gleason 3", "Lesion, not benign"),
    ],
}


@pytest.mark.parametrize(("name", "part"), [(n, part) for part in NAMES for n in NAMES[part]])
def test_what_a_name_says(name, part):
    assert part_named(name) == part
