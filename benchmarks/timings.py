"""Wall times through each interface: `python benchmarks/timings.py STUDY...`. Needs DCMTK."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from queue import Queue
from statistics import median
from tempfile import TemporaryDirectory

from pydicom.uid import EncapsulatedPDFStorage

from prostate_node import api
from prostate_node.dicom_node.demonstration import LOOPBACK, NODE, PACS, loopback_node
from prostate_node.dicom_node.logs import silence_header_warnings
from prostate_node.dicom_node.network.received import Received

COMMAND = Path(sys.executable).with_name("prostate-node")
RUNS = 3


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def through_the_node(study: Path) -> tuple[float, float]:
    """Seconds to receive the study, and from then to its last result, with no quiet time."""
    inbox: Queue[Received] = Queue()

    def await_report() -> None:
        while inbox.get(timeout=300).sop_class_uid != EncapsulatedPDFStorage:
            pass

    with TemporaryDirectory() as data, loopback_node(Path(data), inbox.put, quiet_s=0) as node:
        options = ("--propose-jls-lossless", "+sd", "+r", "-aet", PACS, "-aec", NODE)
        send = partial(run, "/usr/bin/storescu", *options, LOOPBACK, node.listener.port, study)
        return seconds(send), seconds(await_report)


def main(studies: list[Path]) -> None:
    silence_header_warnings()
    for study in studies:
        with TemporaryDirectory() as out:
            api.analyze(study, out=out)
            jobs: dict[str, Callable[[], object]] = {
                "Python, warm": partial(api.analyze, study, out=out),
                "analyze, cold": partial(run, COMMAND, "analyze", study, "--out", out),
                "inspect": partial(run, COMMAND, "inspect", study),
                "--help": partial(run, COMMAND, "--help"),
            }
            times = {name: [seconds(job) for _ in range(RUNS)] for name, job in jobs.items()}
        trips = [through_the_node(study) for _ in range(RUNS)]
        times["receive"], times["last image to results"] = map(list, zip(*trips, strict=True))
        print(f"{study.name}, {sum(path.is_file() for path in study.rglob('*'))} files")
        for name, each in times.items():
            print(f"  {name:22}{median(each):6.2f} s")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
