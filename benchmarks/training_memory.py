"""Peak memory of `train all` on few cases and on many: `python benchmarks/training_memory.py DIR`.

The cases are phantoms with their own noise. DIR needs 30 GB free.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

from prostate_node.pipeline.geometry import Volume
from prostate_node.training.data.cases import Facts, image_mark, write_case
from prostate_node.training.phantom import make_phantom

COUNTS = (15, 1500)
COMMAND = Path(sys.executable).with_name("prostate-node")


def make_set(folder: Path, count: int) -> None:
    phantoms = [make_phantom([]), make_phantom()]
    for number in range(count):
        phantom, rng = phantoms[number % 2], np.random.default_rng(number)
        images = {"t2": phantom.t2, "adc": phantom.adc_um2_s, "high_b": phantom.weighted[1400]}
        volumes = {
            part: Volume((v.voxels + rng.integers(0, 4, v.voxels.shape)).astype(np.int16), v.grid)
            for part, v in images.items()
        }
        mark, cancer = image_mark(volumes["t2"]), bool(number % 2)
        facts = Facts(patient=str(number), image_mark=mark, significant=cancer, b_value=1400)
        masks = {"zones": phantom.zones, "lesions": phantom.lesions}
        write_case(folder / str(number), facts, volumes | masks)


def main(scratch: Path) -> None:
    for count in COUNTS:
        with TemporaryDirectory(dir=scratch) as folder:
            data_set, bundle = Path(folder, "set"), Path(folder, "bundle")
            make_set(data_set, count)
            started = perf_counter()
            options = ["--out", str(bundle), "--steps", "100", "--members", "1"]
            child = subprocess.Popen(
                [COMMAND, "train", "all", data_set, *options], stdout=sys.stderr
            )
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            peak_mb, seconds = usage.ru_maxrss / 1024, perf_counter() - started
            print(f"{count} cases: peak {peak_mb:.0f} MB, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
