"""Each job at its usual size and at ten times it: `python -m benchmarks.scaling STUDY...`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.console import page_times_ms
from benchmarks.measuring import Row, print_table, run, seconds
from benchmarks.studies import core_and_whole, largest, make_set
from prostate_node import api
from prostate_node.dicom_node.logs import silence_header_warnings
from tests.support.nodes import Copies
from tests.support.peers import COMMAND

STUDIES, CASES, STEPS, LISTED = 3, 20, 40, 10_000


def times_s(core: Copies, study: Copies, scale: int, folder: Path) -> dict[str, float]:
    study.write(0, one := folder / "one")
    for number in range(STUDIES * scale):
        core.write(number, folder / "many" / str(number))
    make_set(cases := folder / "cases", CASES * scale)

    def command(*arguments: object) -> float:
        return seconds(run, COMMAND, *arguments)

    def analyze(files: Path) -> float:
        return seconds(lambda: api.analyze(files, out=folder / "results"))

    def train(steps: int) -> float:
        places = ("--out", folder / f"bundle-{steps}", "--work", folder / "work")
        return command("train", "anatomy", cases, "--members", 1, "--steps", steps, *places)

    analyze(one)
    times = {
        f"`inspect`, {len(core)} images": command("inspect", one),
        f"`api.analyze`, {len(core)} images": analyze(one),
        f"`api.analyze`, {STUDIES} studies": analyze(folder / "many"),
        f"`data import`, {STUDIES} studies": command(
            "data", "import", folder / "many", "--cancer-free", "--out", folder / "imported"
        ),
        f"`data check`, {CASES} cases": command("data", "check", cases),
        f"`evaluate`, {CASES} cases": command("evaluate", cases, "--out", folder / "report"),
        f"`data split`, {CASES} cases": command("data", "split", cases),
        f"`train anatomy` up to its first step, {CASES} cases": train(1),
        f"A step of it, {CASES} cases": (train(2 + STEPS) - train(2)) / STEPS,
    }
    pages = page_times_ms(LISTED * scale)
    return times | {
        f"The console's study list, {LISTED:,} studies": median(pages["/"]) / 1000,
        f"Its slowest page, {LISTED:,} studies": max(map(median, pages.values())) / 1000,
    }


def rows(studies: Sequence[Path], scratch: Path) -> Iterator[Row]:
    core, whole = core_and_whole(largest(studies))
    usual = times_s(core, core, 1, scratch / "usual")
    for work, took_s in times_s(core, whole, 10, scratch / "large").items():
        yield Row(work, f"{usual[work]:.3g} s", f"{took_s:.3g} s", f"{took_s / usual[work]:.1f}")


if __name__ == "__main__":
    silence_header_warnings()
    with TemporaryDirectory() as temporary:
        titles = Row("Work, at its usual size", "Usual", "Ten times it", "Growth")
        print_table(titles, rows([*map(Path, sys.argv[1:])], Path(temporary)))
