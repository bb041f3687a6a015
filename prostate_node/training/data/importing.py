"""Recognise a layout, and copy its cases into a data set."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from prostate_node.pipeline.dicom.files import File, open_files
from prostate_node.pipeline.errors import Declined, UsageError
from prostate_node.pipeline.geometry import Volume
from prostate_node.training.data.cases import (
    FACTS,
    UNZONED,
    BadCase,
    Facts,
    case_folders,
    image_mark,
    read_case,
    write_case,
)
from prostate_node.training.data.checks import check_volumes
from prostate_node.training.data.dicom import find_dicom
from prostate_node.training.data.found import Contents, Found, Layout
from prostate_node.training.data.layouts import find_nnunet, find_pi_cai, find_prostate158
from prostate_node.training.data.masks import combine, fill_zones, read_mask_folder
from prostate_node.training.data.table import Table
from prostate_node.training.parallel import each

Say = Callable[[str], None]


@dataclass(frozen=True)
class Extras:
    """What the user adds to a layout's own labels, and puts before them."""

    table: Path | None = None
    masks: Path | None = None
    """A folder for each case or patient, as `analyze` writes."""
    cancer_free: bool = False
    """Whether a case that nothing labels is taken to have no significant cancer."""
    credit: str | None = None
    licence: str | None = None


def import_cases(sources: Sequence[Path], data_set: Path, extras: Extras, say: Say) -> int:
    """Returns how many cases were bad. Each is named through `say`, and left out."""
    with ExitStack() as opened:
        files = [file for path in sources for file in opened.enter_context(open_files(path))]
        layout = _recognise(files, sources)
        tables = [Table(path) for path in [*layout.tables, *filter(None, [extras.table])]]
        studies = Counter(found.patient for found in layout.cases)
        names = Counter(found.name for found in layout.cases)

        def import_one(found: Found) -> tuple[bool, list[str]]:
            title = found.name if found.patient in found.name else f"{found.name} ({found.where})"
            try:
                if names[found.name] > 1:
                    raise BadCase(f"Another case beside {found.where} has the same name.")
                notes = _import(found, data_set, extras, tables, studies[found.patient] == 1)
            except (BadCase, Declined, UsageError) as fault:
                return False, [f"Bad case {title}: {fault}"]
            return True, [f"Note on {title}: {note}" for note in notes]

        good = 0
        for done, (imported, lines) in enumerate(each(import_one, layout.cases), 1):
            good += imported
            for line in [
                *lines,
                *[f"{done} of {len(layout.cases)} cases read"] * (done % 100 == 0),
            ]:
                say(line)
    if extras.table and (unused := tables[-1].unused_lines()):
        shown = ", ".join(map(str, unused[:10])) + (", ..." if len(unused) > 10 else "")
        say(f"{len(unused)} rows of {extras.table.name} name no case here: lines {shown}.")
    return len(layout.cases) - good


def import_unless_sets(sources: Sequence[Path], into: Path, say: Say) -> None:
    """So that a command can be given a data set, or anything that could become one."""
    if raw := [source for source in sources if not case_folders(source)]:
        import_cases(raw, into, Extras(), say)


def _recognise(files: list[File], sources: Sequence[Path]) -> Layout:
    # macOS leaves a hidden twin of each file in the archives that it makes.
    paths = [file for file in files if isinstance(file, Path) and not file.name.startswith(".")]
    layouts = [find(paths) for find in (find_nnunet, find_pi_cai, find_prostate158)]
    layouts.append(find_dicom(files))
    if not any(layout.cases for layout in layouts):
        raise UsageError(
            f"There are no cases in {', '.join(map(str, sources))}: no DICOM studies, and no "
            "unpacked PI-CAI, Prostate158, nnU-Net or Decathlon layout."
        )
    return Layout(
        [found for layout in layouts for found in layout.cases],
        [table for layout in layouts if layout.cases for table in layout.tables],
    )


def _import(
    found: Found, data_set: Path, extras: Extras, tables: list[Table], only_study: bool
) -> list[str]:
    told = {k: v for table in tables for k, v in table.about(found, only_study=only_study).items()}
    contents = found.read()
    masks = _masks(contents)
    if extras.masks:
        names = [found.name, *[Path(found.patient).name] * only_study]
        for folder in [extras.masks / name for name in names if (extras.masks / name).is_dir()][:1]:
            masks |= combine(read_mask_folder(folder), contents.images["t2"].grid)

    credit = {"credit": extras.credit, "licence": extras.licence}
    facts = contents.facts.model_copy(update=told)
    facts.source = facts.source.model_copy(update={k: v for k, v in credit.items() if v})
    facts.image_mark = image_mark(contents.images["t2"])
    notes = _settle_lesions(facts, masks, are_targets=contents.lesions_are_targets)
    if facts.significant is None and extras.cancer_free and not notes:
        facts.significant = False
    volumes = contents.images | masks
    check_volumes(facts, volumes)

    folder = data_set / found.name
    if (folder / FACTS).exists():
        earlier = read_case(folder).facts
        if earlier.image_mark != facts.image_mark:
            raise BadCase(f"{folder} holds another image. Remove it, or import into another set.")
        facts.split = told.get("split") or earlier.split or facts.split
    elif folder.exists():
        raise BadCase(f"{folder} is in the way. Import into another folder.")
    write_case(folder, facts, volumes)
    return notes


def _masks(contents: Contents) -> dict[str, Volume]:
    masks = combine(contents.labels, contents.images["t2"].grid)
    if zones := masks.get("zones"):
        holes = (zones.voxels == UNZONED) & np.isin(zones.voxels, [1, 2]).any()
        if contents.lesions_hide_zones and "lesions" in masks:
            holes |= masks["lesions"].voxels > 0
        masks["zones"] = fill_zones(zones, holes)
    return masks


def _settle_lesions(facts: Facts, masks: dict[str, Volume], *, are_targets: bool) -> list[str]:
    """A table has the pathology, so it outranks an outline. Returns what the user should know."""
    if "lesions" not in masks:
        return []
    outlined = bool(masks["lesions"].voxels.any())
    if facts.significant is None and not are_targets:
        facts.significant = outlined
    if facts.significant == outlined:
        return []
    del masks["lesions"]
    if facts.significant is None:
        return ["Its outlines are biopsy targets, and no table says what they proved to be."]
    if outlined:
        return ["The table says no significant cancer, so its outlines count as benign."]
    return ["The table says cancer but the mask is empty, so only the patient's label is kept."]
