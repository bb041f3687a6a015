"""What tests need from outside the repository: public data, and other people's programs."""

import os
import shutil
from pathlib import Path

import pytest

DATA = Path(os.environ.get("PROSTATE_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


def data(*parts):
    path = DATA.joinpath(*parts)
    if not path.exists():
        _missing(f"the public data is not at {path}; see docs/development.md")
    return path


def program(name):
    # The system's own first: pynetdicom installs a storescu and an echoscu too.
    path = shutil.which(name, path=f"/usr/bin:/usr/sbin:/usr/local/bin:{os.environ['PATH']}")
    if path is None or ".venv" in path:
        _missing(f"{name} is not installed; see .ci/run")
    return path


def installed(path):
    if not path.exists():
        _missing(f"{path} is not installed; see .ci/run")
    return path


def _missing(why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
