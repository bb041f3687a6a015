"""What reaches the log. Studies appear there by key, never by patient."""

import logging
import warnings


def silence_header_warnings() -> None:
    """pydicom and highdicom warn of sloppy values by quoting them, and some are names."""
    warnings.filterwarnings("ignore", module="pydicom|highdicom")


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    for name in ("prostate_node", "apscheduler"):
        logging.getLogger(name).addHandler(handler)
    logging.getLogger("prostate_node").setLevel(logging.INFO)
