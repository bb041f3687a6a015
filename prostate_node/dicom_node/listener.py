"""C-ECHO and C-STORE, for known callers."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from pydicom import uid
from pynetdicom import ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, build_context, evt
from pynetdicom.association import Association
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from prostate_node.dicom_node.association import SOCKET_HANDLERS, new_entity
from prostate_node.dicom_node.settings import ListenerSettings
from prostate_node.pipeline.errors import UsageError
from prostate_node.pipeline.keys import key_of

log = logging.getLogger(__name__)

MAX_ASSOCIATIONS = 32
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
CALLER_NOT_RECOGNISED = (1, 1, 3)  # PS3.8 table 9-21

SERVED = {Verification} | {context.abstract_syntax for context in AllStoragePresentationContexts}
# The first that the caller offers is taken. Explicit VR keeps the types of private tags, and
# nothing lossy is asked for while there is a choice.
SYNTAXES = list(
    dict.fromkeys(
        [
            uid.ExplicitVRLittleEndian,
            uid.ImplicitVRLittleEndian,
            uid.JPEGLSLossless,
            uid.JPEGLosslessSV1,
            uid.JPEGLossless,
            uid.JPEG2000Lossless,
            uid.HTJ2KLossless,
            uid.HTJ2KLosslessRPCL,
            uid.RLELossless,
            *ALL_TRANSFER_SYNTAXES,
        ]
    )
)


@dataclass(frozen=True)
class Received:
    study: str
    sop_class_uid: str
    sop_instance_uid: str
    encoded: bytes
    """A DICOM file, around the bytes that were sent."""


class Listener:
    def __init__(self, settings: ListenerSettings, keep: Callable[[Received], None]) -> None:
        """Starts listening. An object is acknowledged only after `keep` has returned."""
        self._settings, self._keep = settings, keep
        self._last_study: dict[Association, str] = {}
        self._entity = new_entity(settings.ae_title)
        self._entity.maximum_associations = MAX_ASSOCIATIONS
        self._entity.require_called_aet = True
        self._entity.require_calling_aet = [caller.ae_title for caller in settings.callers]
        self._entity.add_supported_context(Verification)
        try:
            server = self._entity.start_server(
                (settings.host, settings.port),
                block=False,
                evt_handlers=[
                    *SOCKET_HANDLERS,
                    (evt.EVT_REQUESTED, self._on_request),
                    (evt.EVT_REJECTED, self._on_rejected),
                    (evt.EVT_C_STORE, self._on_store),
                ],
            )
        except OSError as error:
            raise UsageError(
                f"Cannot listen on {settings.host}:{settings.port}: {error}"
            ) from error
        assert server is not None
        assert server.socket is not None
        server.socket.listen(MAX_ASSOCIATIONS)  # socketserver's backlog is 5.
        self.port: int = server.server_address[1]

    def close(self) -> None:
        self._entity.shutdown()

    def studies_in_transit(self) -> set[str]:
        """The study that each open association last sent."""
        for association in list(self._last_study):
            if not association.is_alive():
                self._last_study.pop(association, None)
        return set(self._last_study.values())

    def _on_request(self, event: Event) -> None:
        requestor = event.assoc.requestor
        title = requestor.primitive.calling_ae_title.strip()  # type: ignore[union-attr]
        callers = self._settings.callers
        if not any(c.ae_title == title and c.is_at(requestor.address) for c in callers):
            event.assoc.acse.send_reject(*CALLER_NOT_RECOGNISED)
            self._on_rejected(event)
            event.assoc.kill()
            return
        # Built for each request, since pynetdicom deep-copies every context that it is given.
        wanted = {context.abstract_syntax for context in requestor.requested_contexts}
        event.assoc.acceptor.supported_contexts = [
            build_context(sop_class, SYNTAXES) for sop_class in wanted & SERVED if sop_class
        ]

    def _on_rejected(self, event: Event) -> None:
        request, address = event.assoc.requestor.primitive, event.assoc.requestor.address
        assert request is not None
        calling, called = request.calling_ae_title, request.called_ae_title
        log.warning("Rejected %r at %s, calling %r", calling, address, called)

    def _on_store(self, event: Event) -> int:
        study_uid = str(event.dataset.get("StudyInstanceUID") or "").strip()
        if not study_uid:
            log.warning("Refused an object that has no StudyInstanceUID")
            return CANNOT_UNDERSTAND
        study = self._last_study[event.assoc] = key_of(study_uid)
        request = cast(C_STORE, event.request)
        sop_class, instance = request.AffectedSOPClassUID, request.AffectedSOPInstanceUID
        try:
            self._keep(Received(study, str(sop_class), str(instance), event.encoded_dataset()))
        except Exception:
            log.exception("Study %s: an image could not be kept, and was refused", study)
            return OUT_OF_RESOURCES
        return SUCCESS
