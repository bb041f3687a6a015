"""The right kind of remote for a peer."""

from prostate_node.dicom_node.network.dimse import DimseRemote
from prostate_node.dicom_node.network.remote import Remote
from prostate_node.dicom_node.settings import Peer, Settings


def connect(peer: Peer, settings: Settings) -> Remote:
    if peer.url:
        from prostate_node.dicom_node.network.web import WebRemote  # Slow to import.

        return WebRemote(peer)
    return DimseRemote(peer, settings.listener.ae_title, settings.limits)
