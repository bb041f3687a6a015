"""Bounds on what a peer can cost us. Only this module reaches inside pynetdicom.

Left alone, pynetdicom believes any declared length, holds messages of any size, and waits for
ever on a peer that stalls within a PDU.
"""

import select
import socket
import struct
import time
from contextlib import suppress
from io import BytesIO
from ssl import SSLSocket
from typing import Any
from weakref import WeakSet

from pynetdicom import _config, evt
from pynetdicom.ae import ApplicationEntity
from pynetdicom.association import Association
from pynetdicom.events import Event, EventHandlerType
from pynetdicom.transport import AssociationSocket

CONNECT_TIMEOUT_S = 10
REPLY_TIMEOUT_S = 30
IDLE_TIMEOUT_S = 60
PDU_BYTES = 2**20
# Some senders pay no heed to the size that was agreed.
LARGEST_PDU_BYTES = 32 * 2**20
LARGEST_COMMAND_BYTES = 2**16
# An object below this size is never turned away for what other associations hold.
SMALL_OBJECT_BYTES = 16 * 2**20
MESSAGES_AHEAD = 4

_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_RESPONSE_IDENTIFIERS = _config.LOG_REQUEST_IDENTIFIERS = False


class Overflow(BytesIO):
    """Stands in for an object that is too large to hold, so that it can be refused politely."""

    def __init__(self, why: str) -> None:
        self.why, self.dropped_bytes = why, 0

    def write(self, data: Any, /) -> int:
        self.dropped_bytes += (size := memoryview(data).nbytes)
        return size


def new_entity(ae_title: str) -> ApplicationEntity:
    entity = ApplicationEntity(ae_title)
    entity.connection_timeout = CONNECT_TIMEOUT_S
    entity.acse_timeout = entity.dimse_timeout = REPLY_TIMEOUT_S
    entity.network_timeout = IDLE_TIMEOUT_S
    entity.maximum_pdu_size = PDU_BYTES
    return entity


def socket_of(association: Association) -> socket.socket | None:
    transport = association.dul.socket
    return transport.socket if transport else None


def hang_up(connection: socket.socket | None) -> None:
    """Safe from any thread, unlike an A-ABORT. It goes beneath TLS, whose state is not shared."""
    if connection:
        with suppress(OSError):
            # Reset it on closing, or a peer that is blocked in sending would never learn of it.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            socket.socket.shutdown(connection, socket.SHUT_RDWR)


class Wires:
    """The connections of one listener or client, which share a budget of memory."""

    def __init__(self, object_mb: float) -> None:
        self._object_mb, self._object_bytes = object_mb, object_mb * 2**20
        self._associations: WeakSet[Association] = WeakSet()
        self.handlers: list[EventHandlerType] = [
            (evt.EVT_CONN_OPEN, self._on_open),
            (evt.EVT_DATA_RECV, self._on_data),
            (evt.EVT_DATA_SENT, _acknowledge_at_once),
            (evt.EVT_CONN_CLOSE, _stop_awaiting_request),
        ]

    def hang_up(self) -> None:
        for association in self._associations.copy():
            hang_up(socket_of(association))

    def _on_open(self, event: Event) -> None:
        association, transport = event.assoc, event.assoc.dul.socket
        if transport and (connection := transport.socket):
            self._associations.add(association)
            connection.settimeout(IDLE_TIMEOUT_S)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            transport.__class__ = _Transport
            # pynetdicom leaves a socket open if it fails to shut it down.
            association.bind(evt.EVT_CONN_CLOSE, lambda _: connection.close())
        if association.is_requestor:
            _keep_replies_from_reactor(association)

    def _on_data(self, event: Event) -> None:
        _acknowledge_at_once(event)
        association, message = event.assoc, event.assoc.dimse.message
        if message is None:
            # A sender that does not wait for replies is slowed to our pace.
            while association.is_acceptor and association.is_alive() and _is_ahead(association):
                time.sleep(0.01)
            return
        held = _held_bytes(association)
        if isinstance(message.data_set, Overflow):
            if message.data_set.dropped_bytes > 4 * max(self._object_bytes, SMALL_OBJECT_BYTES):
                hang_up(socket_of(association))
        elif message.encoded_command_set.tell() > LARGEST_COMMAND_BYTES:
            hang_up(socket_of(association))
        elif held > self._object_bytes:
            message.data_set = Overflow(too_large(self._object_mb))
        elif held > SMALL_OBJECT_BYTES and (
            sum(map(_held_bytes, self._associations.copy())) > 2 * self._object_bytes
        ):
            message.data_set = Overflow("too many large objects are coming at once")


def too_large(object_mb: float) -> str:
    return f"it is larger than limits.object_mb, {object_mb:g}"


def _held_bytes(association: Association) -> int:
    message = association.dimse.message
    return message.data_set.tell() if message and message.data_set else 0


def _is_ahead(association: Association) -> bool:
    return association.is_established and association.dimse.msg_queue.qsize() > MESSAGES_AHEAD


class _Transport(AssociationSocket):
    @property
    def ready(self) -> bool:
        """By `poll`, since `select` fails on a file descriptor above 1,023."""
        connection = self.socket
        if not (connection and self._is_connected):
            return False
        if connection.fileno() < 0 or (isinstance(connection, SSLSocket) and connection.pending()):
            return True
        (poller := select.poll()).register(connection, select.POLLIN)
        return bool(poller.poll(0))

    def recv(self, nr_bytes: int) -> bytearray:
        if nr_bytes > (LARGEST_PDU_BYTES if self.assoc.is_established else PDU_BYTES):
            raise ConnectionError("the PDU is too long")
        assert self.socket is not None
        data, deadline = bytearray(), time.monotonic() + IDLE_TIMEOUT_S
        while (left := nr_bytes - len(data)) and (more := self.socket.recv(min(left, 2**18))):
            data += more
            if time.monotonic() > deadline:
                raise TimeoutError("the PDU is too slow")
        return data


def _keep_replies_from_reactor(association: Association) -> None:
    """On a busy machine its reactor can take a reply meant for the caller, and throw it away."""
    get_msg = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: get_msg(True) if block else (None, None)  # type: ignore[method-assign]


def _acknowledge_at_once(event: Event) -> None:
    """A delayed ACK stalls a Nagle sender for 40 ms an image. Linux forgets this on each send."""
    if (connection := socket_of(event.assoc)) and hasattr(socket, "TCP_QUICKACK"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


def _stop_awaiting_request(event: Event) -> None:
    """Or each port scan would leave a thread behind for the whole of the reply timeout."""
    if event.assoc.is_acceptor and not event.assoc.requestor.primitive:
        event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]
