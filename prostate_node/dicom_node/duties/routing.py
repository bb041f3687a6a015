"""Publish the destinations, and give one that returns the results that it has missed."""

from contextlib import suppress

from prostate_node.dicom_node.lifecycle import NotAllowed, SendRequested
from prostate_node.dicom_node.settings import Settings
from prostate_node.dicom_node.state.store import Store


def publish_routes(store: Store, settings: Settings) -> None:
    """A settings file that is read while it is cut short seems to have fewer destinations."""
    names, now = {to.name for to in settings.destinations}, store.database.now()
    leaving = {route.name: now for route in store.policies.routes() if route.name not in names}
    absent_since: dict[str, float] = leaving | (store.facts.get("absent destinations") or {})
    store.facts.set("absent destinations", absent_since)
    store.policies.publish(settings.policy)
    for name in names & absent_since.keys():
        _catch_up(store, name, absent_since[name])
        forget_destination(store, name)


def forget_destination(store: Store, name: str) -> None:
    """If one of this name is added later, it gets only the results that are made from then on."""
    absent_since = store.facts.get("absent destinations") or {}
    store.facts.set("absent destinations", {n: at for n, at in absent_since.items() if n != name})


def _catch_up(store: Store, destination: str, since: float) -> None:
    for study in store.studies.settled_between(since, store.database.now()):
        if folder := study.results_folder:
            files = store.spool.dicom_results(folder)
            with suppress(NotAllowed):  # Newer results have just gone to all destinations.
                store.studies.apply(
                    study.key, SendRequested(destination, folder, files, only_if_missed=True)
                )
