"""Recognise a layout, and copy its cases into a data set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from prostate_node.pipeline.dicom.files import File, open_files
from prostate_node.pipeline.errors import Declined, UsageError
from prostate_node.pipeline.geometry import Volume
from prostate_node.training import Say
from prostate_node.training.data.cases import (
    FACTS,
    MASKS,
    UNZONED,
    BadCase,
    Case,
    Facts,
    case_folders,
    image_mark,
    read_case,
    read_sets,
    write_case,
)
from prostate_node.training.data.checks import check_volumes
from prostate_node.training.data.dicom import find_dicom
from prostate_node.training.data.found import Contents, Found, Layout
from prostate_node.training.data.layouts import find_nnunet, find_pi_cai, find_prostate158
from prostate_node.training.data.masks import combine, fill_zones, read_mask_folder
from prostate_node.training.data.table import Table
from prostate_node.training.parallel import each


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
            for line in lines:
                say(line)
            if done % 100 == 0:
                say(f"{done} of {len(layout.cases)} cases read")
    if extras.table and (unused := tables[-1].unused_lines()):
        shown = ", ".join(map(str, unused[:10])) + (", ..." if len(unused) > 10 else "")
        say(f"{len(unused)} rows of {extras.table.name} name no case here: lines {shown}.")
    return len(layout.cases) - good


def import_unless_sets(sources: Sequence[Path], into: Path, say: Say) -> None:
    """So that a command can be given a data set, or anything that could become one."""
    if raw := [source for source in sources if not case_folders(source)]:
        import_cases(raw, into, Extras(), say)


@contextmanager
def cases_in(sources: Sequence[Path], scratch: Path | None, say: Say) -> Iterator[list[Case]]:
    """What is not a data set is imported under `scratch`, until leaving."""
    with TemporaryDirectory(prefix=".imported-", dir=scratch) as imported:
        import_unless_sets(sources, Path(imported), say)
        yield read_sets([*sources, Path(imported)])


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
    """What an earlier import knew, and this one does not, is kept."""
    told = {k: v for table in tables for k, v in table.about(found, only_study=only_study).items()}
    contents, folder = found.read(), data_set / found.name
    facts, masks = contents.facts, _masks(contents)
    facts.image_mark, known_before = image_mark(contents.images["t2"]), None
    if earlier := _earlier_case(folder, facts.image_mark):
        if earlier.checksum != earlier.facts.checksum:
            return ["It was edited in the set, and is left as it is. Remove it to import it anew."]
        masks = {part: earlier.read(part) for part in MASKS if earlier.has(part)} | masks
        facts.told, facts.source = earlier.facts.told, earlier.facts.source
        facts.split, known_before = earlier.facts.split or facts.split, earlier.facts.significant
    if own := _mask_folder(found, extras.masks, only_study):
        masks |= combine(read_mask_folder(own), contents.images["t2"].grid)

    credit = {"credit": extras.credit, "licence": extras.licence}
    facts.source = facts.source.model_copy(update={k: v for k, v in credit.items() if v})
    facts.split = told.pop("split", facts.split)
    facts.told = facts.told | told
    facts = facts.model_copy(update=facts.told)
    notes = _settle_lesions(facts, masks, are_targets=contents.lesions_are_targets)
    if facts.significant is None and not notes:
        facts.significant = False if extras.cancer_free else known_before
    volumes = contents.images | masks
    check_volumes(facts, volumes)
    write_case(folder, facts, volumes)
    return notes


def _earlier_case(folder: Path, mark: str) -> Case | None:
    if not folder.exists():
        return None
    if not (folder / FACTS).exists():
        raise BadCase(f"{folder} is in the way. Import into another folder.")
    if (case := read_case(folder)).facts.image_mark != mark:
        raise BadCase(f"{folder} holds another image. Remove it, or import into another set.")
    return case


def _mask_folder(found: Found, masks: Path | None, only_study: bool) -> Path | None:
    """The case's own or, for a patient with one study, the patient's."""
    names = [found.name, *[Path(found.patient).name] * only_study]
    return next((masks / name for name in names if masks and (masks / name).is_dir()), None)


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
