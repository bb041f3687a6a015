"""A table of patient labels, as spreadsheets save it."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from prostate_node.pipeline.errors import UsageError
from prostate_node.training.data.cases import BadCase, Split
from prostate_node.training.data.found import Found

MAX_BYTES = 50 * 2**20
SEPARATORS = ",;\t|"
UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "?"}
YES = {"1", "yes", "y", "true", "t", "positive", "pos", "ja", "wahr", "waar", "oui", "vrai", "si"}
NO = {
    "0",
    "no",
    "n",
    "false",
    "f",
    "negative",
    "neg",
    "nein",
    "nee",
    "falsch",
    "onwaar",
    "non",
    "faux",
}
SPLITS = {"train": Split.TRAIN, "val": Split.VALIDATION, "test": Split.TEST}


def _yes_or_no(text: str) -> bool:
    word = re.sub(r"[.,]0+$", "", text.casefold())
    if word not in YES | NO:
        raise ValueError("write yes or no")
    return word in YES


def _grade_is_significant(text: str) -> bool:
    if not re.fullmatch(r"[0-5]([.,]0+)?", text):
        raise ValueError("write an ISUP grade from 1 to 5, or 0 for benign")
    return int(text[0]) >= 2


def _tesla(text: str) -> float:
    with suppress(ValueError):
        if 0 < (tesla := float(text.casefold().removesuffix("t").replace(",", "."))) < 12:
            return tesla
    raise ValueError("write tesla, such as 1.5 or 3")


def _split(text: str) -> Split:
    if not (split := next((s for k, s in SPLITS.items() if text.casefold().startswith(k)), None)):
        raise ValueError("write train, validation or test")
    return split


# What each column gives, its headings without case, spaces or punctuation, and how to read it.
COLUMNS: tuple[tuple[str, str, Callable[[str], Any]], ...] = (
    ("patient", r"patient(id|number|no)?|subject(id)?|proxid|mrn", str),
    ("case", r"case(id|name)?|study(id|instanceuid|uid)?|accession(number)?", str),
    ("significant", r"(case|clinically)?(significant(cancer)?|cspca)|clinsig|label", _yes_or_no),
    ("significant", r"(case|max)?(isup(grade)?(group)?|gradegroup|ggg)", _grade_is_significant),
    ("site", r"site|cent(er|re)|hospital", str),
    ("vendor", r"vendor|manufacturer", str),
    ("field_strength_t", r"(magnetic)?fieldstrength(t|tesla)?|tesla", _tesla),
    ("split", r"split", _split),
)


@dataclass(frozen=True)
class Row:
    line: int
    values: dict[str, Any]


class Table:
    """Rows name a patient, a case or both. A patient may have a row for each finding."""

    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, list(_labelled_rows(path))
        self._used: set[int] = set()
        self._rows_of: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in self.rows:
            self._rows_of[_id(row.values.get("patient")), _id(row.values.get("case"))].append(row)
        self._patient_of = {case: patient for patient, case in self._rows_of if case}

    def about(self, found: Found, *, only_study: bool) -> dict[str, Any]:
        """The values for this case's `Facts`."""
        patient, names = _id(found.patient), [_id(name) for name in (found.name, *found.aliases)]
        keys = [(who, name) for name in names if name for who in (patient, "")]
        if found.patient == found.name:  # The layout knows no patients, but the table may.
            keys += [(self._patient_of.get(patient, ""), patient)]
        of_study = [row for key in dict.fromkeys(keys) for row in self._rows_of.get(key, [])]
        rows = of_study or self._rows_of.get((patient, ""), [])
        self._used |= {row.line for row in rows}
        facts = {}
        for key in {key for row in rows for key in row.values} - {"case"}:
            values = [row.values[key] for row in rows if key in row.values]
            one_of_findings = key == "significant" and (only_study or bool(of_study))
            if len({*map(_id, values)}) > 1 and not one_of_findings:
                lines = ", ".join(str(row.line) for row in rows)
                raise BadCase(
                    f"Lines {lines} of {self.path.name} disagree on {key}. "
                    "If they are of different studies, add a column `case`."
                )
            facts[key] = max(values)
        if found.patient != found.name or not of_study:
            facts.pop("patient", None)
        return facts

    def unused_lines(self) -> list[int]:
        return [row.line for row in self.rows if row.line not in self._used]


def _id(text: object) -> str:
    """Spreadsheets drop a number's leading zeros, and add decimals or thousands marks."""
    plain = "" if text is None else str(text).strip().lstrip("'").casefold()
    if re.fullmatch(r"\d{1,3}([,.' \u00a0\u202f]\d{3})+", plain):
        plain = re.sub(r"\D", "", plain)
    number = re.fullmatch(r"0*(\d+)([.,]0+)?", plain)
    return number[1] if number else plain


def read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, after the number of its line."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods") or path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} must be saved as CSV, of at most {MAX_BYTES // 2**20} MiB.")
    text = _read_text(path)

    def rows(separator: str) -> list[tuple[int, list[str]]]:
        reader = csv.reader(StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        stripped = ([cell.strip() for cell in row] for row in reader)
        return [(reader.line_num, row) for row in stripped if any(row)]

    try:
        tables = [rows(separator) for separator in SEPARATORS]
    except csv.Error as error:
        raise UsageError(f"{path} cannot be read as CSV: {error}.") from error
    return max(tables, key=lambda table: max((len(_columns(r)) for _, r in table[:50]), default=0))


def _read_text(path: Path) -> str:
    fix = 'Save the file as UTF-8, which Excel calls "CSV UTF-8".'
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise UsageError(
            f"{path}, line {line}: the byte 0x{error.object[error.start]:02X} is not UTF-8. {fix}"
        ) from error
    if "\0" in text:
        line = len(text[: text.index("\0") + 1].splitlines())
        raise UsageError(f"{path}, line {line}: it holds a zero byte, as UTF-16 does. {fix}")
    return text


def _columns(row: list[str]) -> dict[int, tuple[str, Callable[[str], Any]]]:
    headings = [re.sub(r"[\W_]", "", cell.casefold()) for cell in row]
    columns = {
        index: (key, read)
        for index, heading in enumerate(headings)
        for key, pattern, read in COLUMNS
        if re.fullmatch(pattern, heading)
    }
    if "id" in headings and "patient" not in {key for key, _ in columns.values()}:
        columns[headings.index("id")] = ("patient", str)
    return columns


def _labelled_rows(path: Path) -> Iterator[Row]:
    rows = iter(read_rows(path))
    for _, header in rows:  # Past any title.
        keys = {key for key, _ in _columns(header).values()}
        if keys & {"patient", "case"} and len(keys) > 1:
            break
    else:
        raise UsageError(
            f"{path} has no row of headings. It needs `patient` or `case`, and one or more of "
            "`significant`, `isup`, `site`, `vendor`, `field strength` and `split`."
        )
    columns = _columns(header)
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise UsageError(f"{path}, line {line}: it has more cells than there are headings.")
        values: dict[str, Any] = {}
        for index, cell in enumerate(cells if cells != header else []):
            if index in columns and cell.casefold() not in UNKNOWN:
                key, read = columns[index]
                try:
                    if (
                        values.setdefault(key, value := read(cell)) != value
                        and key == "significant"
                    ):
                        raise ValueError("it contradicts the row's other label")
                except ValueError as fix:
                    where = f"{path}, line {line}: {header[index]!r} is {cell!r}"
                    raise UsageError(f"{where}; {fix}.") from fix
        if values.keys() & {"patient", "case"}:
            yield Row(line, values)
        elif "significant" in values:
            raise UsageError(f"{path}, line {line}: it has a label, but names no patient or case.")
