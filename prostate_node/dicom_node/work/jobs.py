"""The durable queue. Only this module knows DBOS, which allows one queue in a process."""

import logging
from collections.abc import Callable, Collection
from dataclasses import asdict
from typing import Any

from dbos import DBOS, DBOSPortableJSONSerializer, SetEnqueueOptions, SetWorkflowID

from prostate_node.dicom_node.work.messages import REPORT, Report

log = logging.getLogger(__name__)

QUEUE = "analyses"
# DBOS resumes only the jobs of its own version. This one names the workflow's steps, not the
# release, so that an upgrade strands nothing.
WORKFLOW_VERSION = "1"
RECOVERIES = 2
DRAIN_S = 30


def job_name(study: str, changes: int) -> str:
    return f"{study}-{changes}"


class Jobs:
    def __init__(
        self,
        url: str,
        worker: str,
        analyse: Callable[[str, int], Report],
        finish: Callable[[str, int, Report], None],
    ) -> None:
        """Starts work, beginning with what an earlier worker of this name left unfinished."""
        self._worker, self.finish = worker, finish
        self._running: set[str] = set()
        self._adrift: set[str] = set()
        DBOS(
            config={
                "name": "prostate-node",
                "system_database_url": url,
                "application_version": WORKFLOW_VERSION,
                "executor_id": worker,
                "serializer": DBOSPortableJSONSerializer(),
                "log_level": "ERROR",
                "sys_db_pool_size": 5,
            }
        )

        @DBOS.step(name="analyse")
        def analyse_step(study: str, changes: int) -> dict[str, Any]:
            return asdict(analyse(study, changes))

        # A full disk fails this step too, so it waits: up to 10 s a time, for about a week.
        @DBOS.step(
            name="finish", retries_allowed=True, max_attempts=60_000, max_interval_seconds=10
        )
        def finish_step(study: str, changes: int, report: dict[str, Any]) -> None:
            finish(study, changes, REPORT.validate_python(report))

        @DBOS.workflow(name="study", max_recovery_attempts=RECOVERIES)
        def workflow(study: str, changes: int) -> None:
            self._running.add(job_name(study, changes))
            try:
                finish_step(study, changes, analyse_step(study, changes))
            finally:
                self._running.discard(job_name(study, changes))

        self._workflow = workflow
        DBOS.launch()
        DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=0.1)

    def close(self) -> None:
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=DRAIN_S)

    def enqueue(self, study: str, changes: int, priority: int) -> None:
        """Asking twice for the same state of a study runs it once."""
        with SetWorkflowID(job_name(study, changes)), SetEnqueueOptions(priority=priority):
            DBOS.enqueue_workflow(QUEUE, self._workflow, study, changes)

    def unfinished(self) -> set[str]:
        return set(_jobs("ENQUEUED", "PENDING"))

    def forget_finished(self) -> None:
        """The ledger has the outcomes, and the queue's own record would only grow."""
        if finished := _jobs("SUCCESS", "ERROR", "MAX_RECOVERY_ATTEMPTS_EXCEEDED", limit=1000):
            DBOS.delete_workflows(list(finished))

    def take_over(self, alive: Collection[str]) -> None:
        """Queue again the jobs of dead workers, and our own that a database fault has ended."""
        claimed = _jobs("PENDING")
        gone = {worker for worker in claimed.values() if worker not in alive}
        # A job is claimed a moment before it runs, so one look is not enough.
        adrift = {job for job, worker in claimed.items() if worker == self._worker} - self._running
        if adrift & self._adrift and not self._running:
            gone.add(self._worker)
            adrift = set()
        self._adrift = adrift
        if gone and DBOS.recover_workflows(sorted(gone)):
            log.warning("Queued again the unfinished jobs of %s", ", ".join(sorted(gone)))


def _jobs(*statuses: str, limit: int | None = None) -> dict[str, str]:
    """Each job's name, and its worker's."""
    found = DBOS.list_workflows(
        status=list(statuses), limit=limit, load_input=False, load_output=False
    )
    return {job.workflow_id: job.executor_id or "" for job in found}
