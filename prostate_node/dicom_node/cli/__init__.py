import typer

from prostate_node.dicom_node.cli import train

app = typer.Typer()
app.add_typer(train.app, name="train")
