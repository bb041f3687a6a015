"""What every association shares, in or out: timeouts and socket options."""

import socket

from pynetdicom import evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.events import Event, EventHandlerType

CONNECT_TIMEOUT_S = 10
REPLY_TIMEOUT_S = 30
IDLE_TIMEOUT_S = 60


def new_entity(ae_title: str) -> ApplicationEntity:
    entity = ApplicationEntity(ae_title)
    entity.connection_timeout = CONNECT_TIMEOUT_S
    entity.acse_timeout = entity.dimse_timeout = REPLY_TIMEOUT_S
    entity.network_timeout = IDLE_TIMEOUT_S
    entity.maximum_pdu_size = 2**20
    return entity


def _socket_of(event: Event) -> socket.socket | None:
    transport = event.assoc.dul.socket
    return transport.socket if transport else None


def _on_open(event: Event) -> None:
    if connection := _socket_of(event):
        # pynetdicom's own timeouts never fire on a peer that stalls within a PDU.
        connection.settimeout(IDLE_TIMEOUT_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _acknowledge_at_once(event: Event) -> None:
    """A delayed ACK stalls a Nagle sender for 40 ms an image. Linux forgets this on each send."""
    if (connection := _socket_of(event)) and hasattr(socket, "TCP_QUICKACK"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


SOCKET_HANDLERS: list[EventHandlerType] = [
    (evt.EVT_CONN_OPEN, _on_open),
    (evt.EVT_DATA_RECV, _acknowledge_at_once),
    (evt.EVT_DATA_SENT, _acknowledge_at_once),
]
