"""C-STORE to another node."""

from collections.abc import Iterator, Sequence

from pydicom.dataset import Dataset
from pydicom.uid import ImplicitVRLittleEndian
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from prostate_node.dicom_node.association import SOCKET_HANDLERS, new_entity
from prostate_node.dicom_node.settings import Destination


def store(objects: Sequence[Dataset], to: Destination, *, calling: str) -> Iterator[str | None]:
    """Send in one association. Yields, for each object, None or why it was not stored."""
    entity = new_entity(calling)
    for sop_class, syntax in {(o.SOPClassUID, o.file_meta.TransferSyntaxUID) for o in objects}:
        entity.add_requested_context(sop_class, syntax)
        entity.add_requested_context(sop_class, ImplicitVRLittleEndian)
    try:
        link = entity.associate(
            to.host, to.port, ae_title=to.ae_title, evt_handlers=SOCKET_HANDLERS
        )
    except (OSError, UnicodeError):
        yield from [f"the host name {to.host} cannot be resolved"] * len(objects)
        return
    try:
        for dataset in objects:
            yield _store_one(link, dataset, to)
    finally:
        link.release()


def _store_one(link: Association, dataset: Dataset, to: Destination) -> str | None:
    refused = f"{to.ae_title} does not accept {dataset.SOPClassUID.name}"
    if link.is_rejected:
        return f"{to.ae_title} rejected the association; check the AE titles on both sides"
    if link.rejected_contexts and not link.accepted_contexts:
        return refused
    try:
        status = link.send_c_store(dataset).get("Status")
    except RuntimeError:
        return f"no association with {to.host}:{to.port}"
    except ValueError:
        return refused
    if status is None:
        return f"{to.ae_title} did not answer"
    if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        return f"{to.ae_title} answered with status 0x{status:04X}"
    return None
