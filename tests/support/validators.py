"""Other people's DICOM validators."""

import subprocess
from pathlib import Path

from tests.support.outside import installed, program

PIXELMED = Path("/usr/share/java/pixelmed.jar")
XPATH_LIMITS = ("xpathTotalOpLimit", "xpathExprOpLimit", "xpathExprGrpLimit")
# Only for the validator's age: today's CID 100 has this code.
TOO_NEW = '(719178004,SCT,"Multiparametric MRI of prostate") not found in context group 100'


def errors_from(*command):
    run = subprocess.run(command, capture_output=True, errors="replace")
    said = run.stdout + run.stderr
    return [line for line in said.splitlines() if "Error" in line or line[:2] in ("E:", "F:")], said


def assert_valid(files):
    for file in files:
        assert errors_from(program("dciodvfy"), file)[0] == [], file.name
        if file.name in ("report.dcm", "note.dcm"):
            assert errors_from(program("dsrdump"), file)[0] == []


def assert_one_study(files):
    assert errors_from(program("dcentvfy"), *files)[0] == []


def assert_follows_tid_1500(file):
    errors, said = errors_from(
        program("java"),
        *(f"-Djdk.xml.{limit}=0" for limit in XPATH_LIMITS),
        *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
        *("-cp", installed(PIXELMED), "com.pixelmed.validate.DicomSRValidator", file),
    )
    assert "Found Root Template TID_1500" in said
    assert "Root Template Validation Complete" in said
    assert [error for error in errors if TOO_NEW not in error] == []
