"""What a result's reports say."""

import subprocess

import pydicom

from tests.support.outside import program


def read_result(result, name):
    return pydicom.dcmread(result.folder / f"{name}.dcm")


def report_text(result):
    report = read_result(result, "report")
    return " ".join(e.value for e in report.iterall() if e.keyword == "TextValue")


def pdf_output(command, result, *more):
    return subprocess.check_output(
        [program(command), *more, result.folder / "report.pdf"], text=True
    )


def pages_of(result):
    command = [program("pdftotext"), "-raw", result.folder / "report.pdf", "-"]
    pages = subprocess.check_output(command, text=True).split("\f")[:-1]
    return [" ".join(page.split()) for page in pages]


def page_text(result):
    """Of the first page."""
    return pages_of(result)[0]
