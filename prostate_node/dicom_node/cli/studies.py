"""`prostate-node studies`, `retry` and `discard`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from prostate_node.dicom_node.cli.admin import NODE_TOML, Config, opened_store, read_settings, user
from prostate_node.dicom_node.cli.options import AdcSeries, HighBSeries, Psa, T2Series
from prostate_node.pipeline.choice import SeriesChoice
from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.keys import key_of
from prostate_node.reporting.order import Order

if TYPE_CHECKING:
    from prostate_node.dicom_node.state.store import Store
    from prostate_node.dicom_node.state.tables import OutboxRow, StudyRow


def studies(
    config: Config = NODE_TOML,
    limit: Annotated[int, typer.Option(help="How many of the latest to list.", min=1)] = 20,
) -> None:
    """List a node's studies, with their outcomes and deliveries."""
    from prostate_node.dicom_node.cli.show import say

    with opened_store(read_settings(config)) as store:
        for study in (latest := store.ledger.latest(limit)):
            received = datetime.fromtimestamp(study.changed_at).astimezone()
            say(f"{study.key}  {received:%Y-%m-%d %H:%M}  {study.state}", "bold")
            for line in _details(study, store):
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
    """Have the node analyse a study now, as it stands, and send the results."""
    order = Order(psa)
    key = key_of(study) if "." in study else study.lower()
    with opened_store(read_settings(config)) as store:
        choice = SeriesChoice(t2_series, adc_series, high_b_series)
        store.ledger.ask_again(key, choice, order.psa_ng_ml)
        store.audit.record("retry", user=user(), study=key, with_psa=psa is not None)
    typer.echo(f"Study {key} will be analysed again.")


def discard(
    destination: Annotated[str, typer.Argument(help="Its name.")], config: Config = NODE_TOML
) -> None:
    """Give up on the results that await a destination, as when it is gone for good."""
    with opened_store(read_settings(config)) as store:
        if destination not in (awaited := store.outbox.undelivered()):
            others = f" Some await {', '.join(awaited)}." if awaited else ""
            raise UsageError(f"No results await {destination!r}.{others}")
        count = store.outbox.discard(destination)
        store.audit.record("discard", user=user(), destination=destination, objects=count)
    typer.echo(f"{count} results will not be sent to {destination}.")


def _details(study: "StudyRow", store: "Store") -> Iterator[str]:
    if reason := study.waiting_for or study.reason:
        yield reason
    if (pull := store.pulls.of(study.key)) and pull.error:
        yield f"not pulled from {pull.source}: {pull.error}"
    if study.purged:
        yield "its images and results have been deleted"
    yield from _deliveries(store.outbox.of(study.key))


def _deliveries(outbox: Sequence["OutboxRow"]) -> Iterator[str]:
    for name in dict.fromkeys(row.destination for row in outbox):
        rows = [row for row in outbox if row.destination == name]
        stored = f"{name}: {sum(row.due_at is None for row in rows)} of {len(rows)} stored"
        yield "; ".join([stored, *sorted({row.error for row in rows if row.error})])
