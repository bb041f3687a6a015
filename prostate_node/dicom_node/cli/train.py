"""`prostate-node train`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Annotated

import typer

app = typer.Typer(help="Train a stage of a model bundle.", no_args_is_help=True)

Studies = Annotated[list[Path], typer.Argument(help="DICOM folders or zips.", exists=True)]
Out = Annotated[Path, typer.Option(help="The bundle to create or add to.", file_okay=False)]
Steps = Annotated[int, typer.Option(help="Batches to train on.", min=1)]
Seed = Annotated[int, typer.Option(help="Seeds the first weights and the examples.", min=0)]
Add = Annotated[bool, typer.Option("--add", help="Join the stage's ensemble; do not replace it.")]


@app.command()
def anatomy(
    dataset: Annotated[
        Path, typer.Argument(help="T2 volumes and zones, in nnU-Net's layout.", exists=True)
    ],
    out: Out,
    steps: Steps = 12000,
    seed: Seed = 0,
    add: Add = False,
) -> None:
    """Train the network that finds the gland and its zones."""
    from prostate_node.training.stages import Run, train_anatomy

    _show_progress(train_anatomy(dataset, Run(out, steps, seed, add)), steps, out)


@app.command()
def lesions(
    studies: Studies, out: Out, steps: Steps = 4000, seed: Seed = 0, add: Add = False
) -> None:
    """Train the lesion network on lesions simulated in cancer-free studies.

    The bundle must already have its series and anatomy models.
    """
    from prostate_node.training.stages import Run, train_lesions

    _show_progress(train_lesions(studies, Run(out, steps, seed, add)), steps, out)


@app.command()
def series(
    studies: Studies,
    out: Out,
    variants: Annotated[int, typer.Option(help="Simulated variants of each series.", min=1)] = 60,
    seed: Seed = 0,
) -> None:
    """Fit the model that recognises a series by its pixels, from studies with intact tags."""
    from prostate_node.training.series import train_series

    scores = train_series(studies, out, variants=variants, seed=seed)
    for number, (right, stacks) in enumerate(scores, 1):
        typer.echo(f"patient {number}, left out of the fit: {right} of {stacks} stacks right")
    typer.echo(f"Saved in {out}")


def _show_progress(losses: Iterator[float], steps: int, bundle: Path) -> None:
    started, done = monotonic(), 0
    while recent := list(islice(losses, min(100, max(1, steps // 10)))):
        done += len(recent)
        minutes_left = (monotonic() - started) / done * (steps - done) / 60
        typer.echo(f"step {done}/{steps}  loss {fmean(recent):.3f}  {minutes_left:.0f} min left")
    typer.echo(f"Saved in {bundle}")
