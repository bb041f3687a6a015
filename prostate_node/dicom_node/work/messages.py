"""What a worker asks of its analyser, and how that ends."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, with_config

from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice
from prostate_node.pipeline.completeness import Completeness
from prostate_node.reporting.order import Order

# Beside the pipeline's own outcomes. A study that has crashed too often has failed.
WAITING, UNCHANGED, CRASHED, FAILED = "waiting", "unchanged", "crashed", "failed"


@dataclass(frozen=True)
class Request:
    study: str
    results: Path
    choice: SeriesChoice = AUTOMATIC
    order: Order = Order()  # noqa: RUF009 - frozen
    least: Completeness = Completeness.LACKING
    """A study that is less complete is left `WAITING`."""
    reported: str | None = None
    """A study whose inputs have this fingerprint is `UNCHANGED`."""
    give_up: str | None = None
    """Do not analyse: write only the notice that it was not analysed, for this reason."""


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ReadAhead:
    """Read some of the headers of a study that is arriving. It is `WAITING` while more remain."""

    study: str


@dataclass(frozen=True)
class Report:
    """The job queue stores these, so a new field needs a default."""

    outcome: str
    reason: str | None = None
    fingerprint: str | None = None
    results: str | None = None
    """Relative to the data folder, as are `files`."""
    files: tuple[str, ...] = ()
    revision: int = 1
    completeness: Completeness = Completeness.LACKING
    seconds: dict[str, float] = field(default_factory=dict)
    """By stage."""
    wait_s: float = 0
    """For `WAITING`: when to look again, counted from the last image."""


REQUEST: TypeAdapter[Request | ReadAhead] = TypeAdapter(Request | ReadAhead)
REPORT = TypeAdapter(Report)
