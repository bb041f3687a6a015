"""The data folder: images and results that survive a power cut."""

import os
import shutil
from pathlib import Path
from uuid import uuid4

from prostate_node.pipeline.keys import key_of


class Spool:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._incoming = root / "incoming"

    def reset(self) -> None:
        """Make the folders, and drop the files that a crash left half written."""
        shutil.rmtree(self._incoming, ignore_errors=True)
        for folder in (self._incoming, self.root / "images", self.root / "results"):
            folder.mkdir(mode=0o700, exist_ok=True)
        _sync(self.root)

    def images(self, study: str) -> Path:
        return self.root / "images" / study

    def new_results(self, study: str) -> Path:
        """A folder for one attempt, so that none can overwrite what awaits delivery."""
        return self.root / "results" / study / uuid4().hex[:12]

    def store(self, study: str, instance_uid: str, encoded: bytes) -> None:
        """Once this returns the image is on the disk, whole and under its final name."""
        folder, partial = self.images(study), self._incoming / uuid4().hex
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            _sync(folder.parent)
        try:
            with partial.open("wb") as file:
                file.write(encoded)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(folder / f"{key_of(instance_uid)}.dcm")
        finally:
            partial.unlink(missing_ok=True)
        _sync(folder)


def make_durable(results: Path) -> None:
    for path in (*results.iterdir(), results, *results.parents[:2]):
        _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
