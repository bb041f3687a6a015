"""Real studies in the sizes and forms that the trials need."""

from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path

from pydicom.dataset import Dataset

from prostate_node.pipeline.dicom.roles import Role
from prostate_node.pipeline.dicom.selection import select_series
from prostate_node.pipeline.dicom.studies import each_study
from prostate_node.pipeline.itk import write_volume
from prostate_node.pipeline.models.manifest import load_series_model
from tests.support.dicom import load, new_series, series, without


def core_and_whole(folder: Path, size: int) -> tuple[list[Dataset], list[Dataset]]:
    """Uncompressed: without its dynamic series, and with them repeated up to `size` images."""
    (study,), images = each_study([folder]), load(folder)
    entries = select_series(study, load_series_model()).entries
    dynamic = [entry.stack.series.number for entry in entries if entry.role == Role.DYNAMIC]
    if not dynamic:
        raise SystemExit(f"{folder} has no dynamic series to fill a large study with.")
    for image in images:
        if image.file_meta.TransferSyntaxUID.is_compressed:
            image.decompress(generate_instance_uid=False)

    def repeats() -> Iterator[Dataset]:
        for number, original in zip(count(100), cycle(dynamic)):
            yield from new_series(series(images, original), number)

    core = without(images, *dynamic)
    return core, [*core, *islice(repeats(), size - len(core))]


def write_t2(folder: Path, file: Path) -> Path:
    (study,) = each_study([folder])
    write_volume(select_series(study, load_series_model()).require_exam().t2.load(), file)
    return file
