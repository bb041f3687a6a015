"""`prostate-node serve` and `worker`."""

import signal
import threading
from contextlib import AbstractContextManager

from prostate_node.dicom_node.cli.admin import NODE_TOML, Config, read_settings
from prostate_node.dicom_node.logs import log_to_stderr


def serve(config: Config = NODE_TOML) -> None:
    """Run the node until it is sent SIGTERM or Ctrl-C."""
    settings = read_settings(config)

    from prostate_node.dicom_node.node import running_node

    _run_until_stopped(running_node(settings))


def worker(config: Config = NODE_TOML) -> None:
    """Analyse a node's studies too. It shares the node's PostgreSQL database and folder."""
    settings = read_settings(config)

    from prostate_node.dicom_node.node import running_worker

    _run_until_stopped(running_worker(settings))


def _run_until_stopped(service: AbstractContextManager[object]) -> None:
    log_to_stderr()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with service:
        while not stop.wait(0.5):  # A signal that lands on another thread ends no wait.
            pass
