"""The durable queue. Only this module knows DBOS, which allows one queue in a process."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, SetWorkflowID

from prostate_node.dicom_node.database import sqlite_url
from prostate_node.dicom_node.ledger import Report

QUEUE = "analyses"
# DBOS resumes only the jobs of its own version. This one names the workflow's steps, not the
# release, so that an upgrade strands nothing.
WORKFLOW_VERSION = "1"
ATTEMPTS = 3
RECOVERIES = 20
DRAIN_S = 30


class Jobs:
    def __init__(
        self,
        data_dir: Path,
        analyse: Callable[[str], Report],
        finish: Callable[[str, int, Report], None],
    ) -> None:
        """Starts work, beginning with the jobs that an earlier run left unfinished."""
        DBOS(
            config={
                "name": "prostate-node",
                "system_database_url": sqlite_url(data_dir / "jobs.db"),
                "application_version": WORKFLOW_VERSION,
                "executor_id": "node",
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "ERROR",
            }
        )

        @DBOS.step(name="analyse", retries_allowed=True, max_attempts=ATTEMPTS)
        def analyse_step(study: str) -> dict[str, Any]:
            return asdict(analyse(study))

        # A full disk fails this step too, so it waits: up to a minute a time, for about a week.
        @DBOS.step(
            name="finish", retries_allowed=True, max_attempts=10_000, max_interval_seconds=60
        )
        def finish_step(study: str, changes: int, report: dict[str, Any]) -> None:
            finish(study, changes, Report(**report))

        @DBOS.workflow(name="study", max_recovery_attempts=RECOVERIES)
        def workflow(study: str, changes: int) -> None:
            try:
                report = analyse_step(study)
            except Exception as error:  # noqa: BLE001 - replayed, a step's error loses its class
                cause = getattr(error, "errors", [error])[-1]
                report = asdict(Report("failed", f"Gave up after {ATTEMPTS} tries. {cause}"))
            finish_step(study, changes, report)

        self._workflow, self._finish = workflow, finish
        DBOS.launch()
        DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=0.1)

    def enqueue(self, study: str, changes: int) -> None:
        """Asking twice for the same state of a study runs it once."""
        job = f"{study}-{changes}"
        known = DBOS.get_workflow_status(job)
        if known is None:
            with SetWorkflowID(job):
                DBOS.enqueue_workflow(QUEUE, self._workflow, study, changes)
        elif known.status in ("ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"):
            self._finish(study, changes, Report("failed", "Its job was interrupted too often."))

    def close(self) -> None:
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=DRAIN_S)
