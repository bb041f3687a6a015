"""`prostate-node studies`, `retry` and `discard`."""

from typing import Annotated

import typer

from prostate_node.dicom_node.cli.admin import NODE_TOML, Config, as_admin, read_settings
from prostate_node.dicom_node.cli.options import AdcSeries, HighBSeries, Psa, T2Series
from prostate_node.pipeline.choice import AUTOMATIC, SeriesChoice
from prostate_node.pipeline.keys import key_of
from prostate_node.reporting.order import Order


def studies(
    config: Config = NODE_TOML,
    limit: Annotated[int, typer.Option(help="How many of the latest to list.", min=1)] = 20,
) -> None:
    """List a node's studies, with their outcomes and deliveries."""
    from prostate_node.dicom_node.cli.show import say
    from prostate_node.dicom_node.overview import summarise

    with as_admin(read_settings(config)) as admin:
        latest = summarise(admin.store, admin.store.ledger.latest(limit))
    for study in latest:
        say(f"{study.key}  {study.received_at:%Y-%m-%d %H:%M}  {study.state}", "bold")
        for remark in study.remarks:
            say(f"    {remark}")
        for to in study.deliveries:
            say("; ".join([f"    {to.destination}: {to.stored} of {to.total} stored", *to.errors]))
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
    key = key_of(study) if "." in study else study.lower()
    psa = Order(psa).psa_ng_ml  # A bad one is named before anything is opened.
    choice = SeriesChoice(t2_series, adc_series, high_b_series)
    with as_admin(read_settings(config)) as admin:
        # Giving only a PSA leaves the choice of series alone.
        admin.retry(key, None if psa is not None and choice == AUTOMATIC else choice, psa)
    typer.echo(f"Study {key} will be analysed again.")


def discard(
    destination: Annotated[str, typer.Argument(help="Its name.")], config: Config = NODE_TOML
) -> None:
    """Give up on the results that await a destination, as when it is gone for good."""
    with as_admin(read_settings(config)) as admin:
        count = admin.discard(destination)
    typer.echo(f"{count} results will not be sent to {destination}.")
