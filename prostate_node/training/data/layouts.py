"""Public layouts of volume files: PI-CAI, Prostate158, and nnU-Net or the Decathlon."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.geometry import Volume
from prostate_node.pipeline.itk import read_header, read_volume
from prostate_node.pipeline.models.manifest import Source
from prostate_node.training.data.cases import BadCase, Facts, Split
from prostate_node.training.data.found import Contents, Found, Layout
from prostate_node.training.data.masks import (
    OUR_ZONES,
    SUFFIXES,
    Part,
    part_named,
    read_lesions,
    read_parts,
    volume_file,
)
from prostate_node.training.data.table import read_rows

PI_CAI = Source(credit="Saha et al., PI-CAI, Lancet Oncol 2024;25:879", licence="CC BY-NC 4.0")
# Within picai_labels, best first.
PI_CAI_LESIONS = ("human_expert/Pooch25", "human_expert/resampled", "AI/Bosma22a")
PI_CAI_ZONES, PI_CAI_GLAND = "zonal_pz_tz/AI/HeviAI23", "whole_gland/AI/Bosma22b"

PROSTATE158 = Source(
    credit="Adams et al., Prostate158, Comput Biol Med 2022;148:105817",
    licence="As stated with the download",
)
PROSTATE158_ZONES = {1: Part.TRANSITION, 2: Part.PERIPHERAL}

CHANNELS = {"adc": r"adc", "high_b": r"hbv|dwi|high.?b|b.?\d{3,4}", "t2": r"t2"}
# Public labels that sit beside their image, and the slices to move them by. In these NCI-ISBI
# cases the outline follows the image's edges best one slice further up.
LABEL_SHIFTS = {"Prostate3T-01-0009": 1, "Prostate3T-01-0011": 1, "Prostate3T-01-0020": 1}


def find_pi_cai(files: Sequence[Path]) -> Layout:
    """PATIENT_STUDY_t2w.mha and its siblings, with the picai_labels repository anywhere near."""
    labels = {
        (kind, file.name.split(".")[0]): file
        for file in files
        for kind in (*PI_CAI_LESIONS, PI_CAI_ZONES, PI_CAI_GLAND)
        if file.parent.as_posix().endswith(kind)
    }

    def read(t2: Path, name: str, patient: str) -> Contents:
        siblings = {"adc": f"{name}_adc", "high_b": f"{name}_hbv"}
        images = _images(t2, {part: volume_file(t2.parent, s) for part, s in siblings.items()})
        vendor = read_header(t2).get("0008|0070")
        facts, parts = Facts(patient=patient, source=PI_CAI, vendor=vendor), []
        if kind := next((kind for kind in PI_CAI_LESIONS if (kind, name) in labels), None):
            parts += read_lesions(labels[kind, name])
            facts.model_labelled += ["lesions"] * kind.startswith("AI")
        for kind, meanings in ((PI_CAI_ZONES, OUR_ZONES), (PI_CAI_GLAND, {1: Part.GLAND})):
            if (kind, name) in labels:
                parts += read_parts(labels[kind, name], meanings)
                facts.model_labelled += ["zones"]
                break
        return Contents(facts, images, parts)

    matches = [
        (file, re.fullmatch(r"((\w+)_(\w+))_t2w\.(mha|nii\.gz)", file.name)) for file in files
    ]
    return Layout(
        [Found(m[1], m[2], partial(read, t2, m[1], m[2]), t2, (m[3],)) for t2, m in matches if m],
        tables=[file for file in files if file.name == "marksheet.csv"],
    )


def find_prostate158(files: Sequence[Path]) -> Layout:
    """A folder for each patient. The first reader's labels are used."""
    if not any(file.name.startswith("t2_anatomy_reader") for file in files):
        return Layout([])
    splits = {
        Path(cell).parent.name: split
        for file in files
        if (split := {"valid.csv": Split.VALIDATION, "test.csv": Split.TEST}.get(file.name))
        for _, row in read_rows(file)
        for cell in row
        if cell.endswith("/t2.nii.gz")
    }

    def read(t2: Path) -> Contents:
        beside = partial(volume_file, t2.parent)
        images = _images(t2, {"adc": beside("adc"), "high_b": beside("dwi")})
        zones, lesions = (
            beside("t2_anatomy_reader1"),
            beside("adc_tumor_reader1") or beside("empty"),
        )
        name = t2.parent.name
        return Contents(
            Facts(patient=name, source=PROSTATE158, split=splits.get(name)),
            images,
            (read_parts(zones, PROSTATE158_ZONES) if zones else [])
            + (read_lesions(lesions) if lesions else []),
        )

    t2s = [file for file in files if file.name == "t2.nii.gz"]
    return Layout([Found(t2.parent.name, t2.parent.name, partial(read, t2), t2) for t2 in t2s])


def find_nnunet(files: Sequence[Path]) -> Layout:
    """imagesTr with labelsTr, and imagesTs where it has labelsTs."""
    descriptions: dict[Path, tuple[dict[str, int], dict[int, Part | None]]] = {}
    cases = []
    for file in files:
        stem, folder, root = _stem(file), file.parent.name, file.parent.parent
        labels = root / folder.replace("images", "labels")
        if not stem or not (folder == "imagesTr" or (folder == "imagesTs" and labels.is_dir())):
            continue
        if root not in descriptions:
            descriptions[root] = _read_description(root / "dataset.json")
        channels, meanings = descriptions[root]
        # The Decathlon has one 4D file a case, named as its label is.
        stacked = volume_file(labels, stem) is not None or not re.search(r"_\d{4}$", stem)
        if stacked or stem.endswith(f"_{channels['t2']:04}"):
            name = stem if stacked else stem[:-5]
            from_pi_cai = re.fullmatch(r"(\d{5})_\d{7}", name)
            patient = from_pi_cai[1] if from_pi_cai else name
            read = partial(_read_nnunet, file, labels, name, patient, channels, meanings)
            cases.append(Found(name, patient, read, file))
    return Layout(cases)


def _read_nnunet(
    image: Path,
    labels: Path,
    name: str,
    patient: str,
    channels: dict[str, int],
    meanings: dict[int, Part | None],
) -> Contents:
    if _stem(image) == name:
        wanted = channels if {"adc", "high_b"} <= channels.keys() else ["t2"]
        images = {part: read_volume(image, channels[part]) for part in wanted}
    else:
        others = {p: volume_file(image.parent, f"{name}_{n:04}") for p, n in channels.items()}
        images = _images(image, {"adc": others.get("adc"), "high_b": others.get("high_b")})
    if not (label := volume_file(labels, name)):
        raise BadCase(f"It has no label in {labels.name}.")
    t2, parts = images["t2"].grid, read_parts(label, meanings)
    shift = [(LABEL_SHIFTS.get(name, 0), 0), (0, 0), (0, 0)]
    if any(mask.grid.shape_zyx != t2.shape_zyx for _, mask in parts):
        raise BadCase(f"{label.name} is not the same size as its image.")
    return Contents(
        Facts(patient=patient, split=Split.TEST if labels.name == "labelsTs" else None),
        images,
        # As in nnU-Net itself, a label lies on its image voxel for voxel, whatever its header says.
        [(part, Volume(np.pad(m.voxels, shift)[: len(m.voxels)], t2)) for part, m in parts],
        lesions_hide_zones=True,
    )


def _read_description(path: Path) -> tuple[dict[str, int], dict[int, Part | None]]:
    """The channel of each image, and the meaning of each label."""
    if not path.exists():
        return {"t2": 0}, {1: Part.PERIPHERAL, 2: Part.TRANSITION}
    try:
        described = json.loads(path.read_bytes())
        channels: dict[str, int] = {}
        for number, name in (described.get("channel_names") or described["modality"]).items():
            if part := next((p for p, r in CHANNELS.items() if re.search(r, name, re.I)), None):
                channels.setdefault(part, int(number))
        # Value to name in the Decathlon; name to value, or to a region's list, in nnU-Net 2.
        names = {
            int(key if key.isdecimal() else value): value if key.isdecimal() else key
            for key, value in described["labels"].items()
            if not isinstance(value, list)
        }
        meanings = {value: part_named(name) for value, name in names.items() if value}
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise UsageError(f"{path} must be JSON with channel_names and labels: {error!r}") from error
    if not any(meanings.values()):
        raise UsageError(f"{path} names no label such as PZ, TZ, prostate or lesion: {names}")
    if channels and "t2" not in channels:
        raise UsageError(f"{path} names no T2 channel.")
    return channels or {"t2": 0}, meanings


def _stem(file: Path) -> str | None:
    return next((file.name.removesuffix(s) for s in SUFFIXES if file.name.endswith(s)), None)


def _images(t2: Path, diffusion: dict[str, Path | None]) -> dict[str, Volume]:
    pair = {part: path for part, path in diffusion.items() if path}
    return {"t2": read_volume(t2)} | {p: read_volume(f) for p, f in pair.items() if len(pair) == 2}
