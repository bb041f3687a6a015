"""`prostate-node serve`, and the commands that look after a node."""

import os
import signal
import threading
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prostate_node.dicom_node.cli.options import AdcSeries, HighBSeries, Psa, T2Series
from prostate_node.dicom_node.logs import log_to_stderr
from prostate_node.pipeline.choice import SeriesChoice
from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.keys import key_of
from prostate_node.reporting.order import Order

if TYPE_CHECKING:
    from prostate_node.dicom_node.database import OutboxRow
    from prostate_node.dicom_node.ledger import Ledger

Config = Annotated[Path, typer.Option(help="The node's settings.", dir_okay=False)]
NODE_TOML = Path("node.toml")


def serve(config: Config = NODE_TOML) -> None:
    """Run the node until it is sent SIGTERM or Ctrl-C."""
    from prostate_node.dicom_node.settings import load_settings

    settings = load_settings(config)

    from prostate_node.dicom_node.node import running_node

    os.umask(0o077)  # Images, results and databases are for the service's user alone.
    log_to_stderr()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with running_node(settings):
        while not stop.wait(0.5):  # A signal that lands on another thread ends no wait.
            pass


def studies(
    config: Config = NODE_TOML,
    limit: Annotated[int, typer.Option(help="How many of the latest to list.", min=1)] = 20,
) -> None:
    """List a node's studies, with their outcomes and deliveries."""
    from prostate_node.dicom_node.cli.show import say

    with closing(_open_ledger(config)) as ledger:
        latest = ledger.latest_studies(limit)
    for study, outbox in latest.items():
        received = datetime.fromtimestamp(study.changed_at).astimezone()
        say(f"{study.key}  {received:%Y-%m-%d %H:%M}  {study.state}", "bold")
        for line in filter(None, [study.reason, *_deliveries(outbox)]):
            say(f"    {line}")
    if not latest:
        say("No study has been received.")


def retry(
    study: Annotated[str, typer.Argument(help="Its key, or its Study Instance UID.")],
    config: Config = NODE_TOML,
    t2_series: T2Series = None,
    adc_series: AdcSeries = None,
    high_b_series: HighBSeries = None,
    psa: Psa = None,
) -> None:
    """Have the node analyse a study again, and send the results."""
    order = Order(psa)
    key = key_of(study) if "." in study else study.lower()
    with closing(_open_ledger(config)) as ledger:
        ledger.ask_again(key, SeriesChoice(t2_series, adc_series, high_b_series), order.psa_ng_ml)
    typer.echo(f"Study {key} will be analysed again.")


def _open_ledger(config: Path) -> "Ledger":
    from prostate_node.dicom_node.ledger import Ledger
    from prostate_node.dicom_node.settings import load_settings

    data_dir = load_settings(config).data_dir
    if not data_dir.is_dir():
        raise UsageError(f"{data_dir} does not exist: the node has not run yet.")
    return Ledger(data_dir)


def _deliveries(outbox: list["OutboxRow"]) -> list[str]:
    lines = []
    for name in dict.fromkeys(row.destination for row in outbox):
        rows = [row for row in outbox if row.destination == name]
        stored = f"{name}: {sum(row.due_at is None for row in rows)} of {len(rows)} stored"
        lines.append("; ".join([stored, *sorted({row.error for row in rows if row.error})]))
    return lines
