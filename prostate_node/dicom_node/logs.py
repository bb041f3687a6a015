"""What reaches the log. Studies appear there by key, never by patient."""

import json
import logging
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any

REPEAT_AFTER_S = 60
# These say what went wrong with a disk or a database. Any other error may quote a header.
QUOTABLE = ("sqlalchemy", "sqlite3", "psycopg", "dbos")


def silence_header_warnings() -> None:
    """pydicom and highdicom warn of sloppy values by quoting them, and some are names."""
    warnings.filterwarnings("ignore", module="pydicom|highdicom")


def log_to_stderr(*, as_json: bool = False) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Discreet("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_NoRepeats())
    for name in ("prostate_node", "apscheduler", "dbos", "uvicorn"):
        logging.getLogger(name).addHandler(handler)
    logging.getLogger("prostate_node").setLevel(logging.INFO)


def name_error(error: BaseException) -> str:
    quotable = isinstance(error, OSError) or type(error).__module__.startswith(QUOTABLE)
    message = str(error).partition("\n")[0] if quotable else ""
    return ": ".join(filter(None, [type(error).__name__, message]))


def trace_error(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{name_error(error)}"


class _Discreet(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return trace_error(ei[1])


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info and record.exc_info[1]
        line = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "message": record.getMessage(),
            "study": getattr(record, "study", None),
            "traceback": trace_error(error) if error else None,
        }
        return json.dumps({name: value for name, value in line.items() if value})


class _NoRepeats(logging.Filter):
    """A fault that lasts is logged once a minute, and not at every tick or image."""

    def __init__(self) -> None:
        self._seen: set[object] = set()
        self._since = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        if abs(record.created - self._since) > REPEAT_AFTER_S:
            self._seen, self._since = set(), record.created
        fault = (record.msg, record.exc_info[0]) if record.exc_info else record.getMessage()
        is_new = fault not in self._seen
        self._seen.add(fault)
        return is_new
