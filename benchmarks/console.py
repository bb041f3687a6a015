"""The console's answers at 100,000 studies: `python -m benchmarks.console [POSTGRESQL_URL]`."""

import random
import sys
import time
from pathlib import Path
from statistics import median
from string import ascii_uppercase
from tempfile import TemporaryDirectory
from typing import Any

import requests
from sqlalchemy import insert

from benchmarks.load import started
from prostate_node.dicom_node.state.ledger import searchable
from prostate_node.dicom_node.state.store import Store
from prostate_node.dicom_node.state.tables import OutboxRow, StudyRow
from prostate_node.pipeline.keys import key_of
from tests.support.peers import LOOPBACK, free_port

STUDIES, RESULTS, RUNS = 100_000, 21, 20
PATHS = (
    "/",
    "/?page=2000",
    "/?q=nobody+at+all",
    "/?q=A0000007",
    "/?state=failed",
    "/api/studies",
    f"/studies/{key_of('7')}",
    "/metrics",
)


def fill(store: Store) -> None:
    """As if none had been deleted, which is the worst case."""
    letters = random.Random(0)
    for first in range(0, STUDIES, 1000):
        studies: list[dict[str, Any]] = []
        for number in range(first, first + 1000):
            name = "^".join("".join(letters.choices(ascii_uppercase, k=8)) for _ in range(2))
            identity = {
                "patient_name": name,
                "patient_id": str(number),
                "accession": f"A{number:07}",
            }
            identity |= {"study_date": "20260101", "description": "MR prostate, multiparametric"}
            studies.append(
                dict.fromkeys(("changes", "queued", "analysed"), 200)
                | {"key": key_of(str(number)), "changed_at": 1.7e9 + number, "outcome": "complete"}
                | {"identity": identity, "search": searchable(" ".join(identity.values()))}
            )
        result = {"destination": "pacs", "file": "results/" + "x" * 48}
        with store.database.session() as session:
            session.execute(insert(StudyRow), studies)
            session.execute(
                insert(OutboxRow), [result | {"study": s["key"]} for s in studies] * RESULTS
            )


def main(url: str | None = None) -> None:
    port, client = free_port(), requests.Session()
    settings: dict[str, Any] = {"console": {"port": port}} | ({"database_url": url} if url else {})
    with TemporaryDirectory() as folder, started(Path(folder), **settings) as (_node, store):
        fill(store)
        store.credentials.grant("token", "benchmark", "secret")
        client.trust_env, client.headers["Authorization"] = False, "Bearer secret"
        for path in PATHS:
            times_ms = []
            for _ in range(RUNS):
                began = time.perf_counter()
                client.get(f"http://{LOOPBACK}:{port}{path}").raise_for_status()
                times_ms.append(1000 * (time.perf_counter() - began))
            print(f"{path:32} median {median(times_ms):4.0f} ms, worst {max(times_ms):4.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
