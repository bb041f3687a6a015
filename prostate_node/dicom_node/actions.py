"""What an admin does to a study, from the command line or the console. Each act is audited."""

import threading
from dataclasses import dataclass

from prostate_node.dicom_node.duties.retention import purge
from prostate_node.dicom_node.settings import Route
from prostate_node.dicom_node.state.purges import ON_REQUEST
from prostate_node.dicom_node.state.store import Store
from prostate_node.pipeline.choice import SeriesChoice
from prostate_node.pipeline.errors import UsageError
from prostate_node.reporting.order import Order


@dataclass(frozen=True)
class Admin:
    name: str
    store: Store

    def record(self, event: str, **facts: object) -> None:
        self.store.audit.record(event, user=self.name, **facts)

    def retry(self, study: str, choice: SeriesChoice | None, psa_ng_ml: float | None) -> None:
        self.store.ledger.ask_again(study, choice, Order(psa_ng_ml).psa_ng_ml)
        self.record("retry", study=study, with_psa=psa_ng_ml is not None)
        with_psa = " with a PSA" * (psa_ng_ml is not None)
        self.store.timeline.note(study, f"{self.name} had it run again{with_psa}")

    def resend(self, study: str, route: Route) -> None:
        row = self.store.ledger.study(study)
        if not any(map(route.wants, files := self.store.spool.dicom_results(row.results))):
            raise UsageError(f"This study has no results of the kinds that {route.name} takes.")
        self.store.outbox.add(row, files, route)
        self.record("resend", study=study, destination=route.name)
        self.store.timeline.note(study, f"{self.name} had it sent to {route.name}")

    def delete(self, study: str, filing: threading.Lock) -> None:
        if not purge(self.store, filing, self.store.ledger.study(study).key, ON_REQUEST):
            raise UsageError("It is being analysed. Delete it when that has ended.")
        self.record("delete", study=study)
        self.store.database.erase_deleted()

    def discard(self, destination: str) -> int:
        """Give up on the results that await a destination. Returns how many they were."""
        if destination not in (awaited := self.store.outbox.undelivered()):
            others = f" Some await {', '.join(awaited)}." if awaited else ""
            raise UsageError(f"No results await {destination!r}.{others}")
        count = self.store.outbox.discard(destination)
        self.record("discard", destination=destination, objects=count)
        return count
