"""The bytes that we write ourselves are those that pynetdicom would."""

from io import BytesIO

from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import UID
from pynetdicom.dimse_messages import C_STORE_RQ, C_STORE_RSP
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import create_file_meta, encode, encode_file_meta

from prostate_node.dicom_node.network.commands import read_store_request

uids = st.lists(st.integers(1, 99999).map(str), min_size=1, max_size=10).map(".".join).map(UID)
numbers = st.integers(0, 2**16 - 1)


def encoded(message, **fields):
    primitive = C_STORE()
    for name, value in fields.items():
        setattr(primitive, name, value)
    message.primitive_to_message(primitive)
    return encode(message.command_set, True, True)


def request(sop_class="1.2", instance="1.2.3", number=7, **more):
    names = {"AffectedSOPClassUID": sop_class, "AffectedSOPInstanceUID": instance}
    fields = {"MessageID": number, "Priority": 2, "DataSet": BytesIO(b"data"), **names}
    return encoded(C_STORE_RQ(), **fields | more)


@given(uids, uids, uids, numbers, numbers, st.sampled_from(["", "odd", "even"]))
def test_a_request_gets_its_response_and_file_start(
    sop_class, uid, syntax, number, status, comment
):
    read = read_store_request(request(sop_class, uid, number, MoveOriginatorMessageID=1))
    assert read.response(status, comment) == encoded(
        C_STORE_RSP(),
        MessageIDBeingRespondedTo=number,
        AffectedSOPClassUID=sop_class,
        AffectedSOPInstanceUID=uid,
        Status=status,
        ErrorComment=comment or None,
    )
    meta = create_file_meta(sop_class_uid=sop_class, sop_instance_uid=uid, transfer_syntax=syntax)
    assert read.file_start(syntax) == bytes(128) + b"DICM" + encode_file_meta(meta)


def test_what_is_not_a_whole_store_request_is_left_to_pynetdicom():
    whole = request()
    assert not any(read_store_request(whole[:end]) for end in range(len(whole)))
    assert not read_store_request(request(DataSet=None))
    assert not read_store_request(whole.replace(b"\x01\x02\0\0\0\x01\0", b"\x01\x02\0\0\0\x30\0"))


@given(st.integers(0, len(request()) - 1), st.binary(min_size=1, max_size=4))
def test_a_damaged_request_can_still_be_answered_or_is_passed_on(place, noise):
    damaged = request()[:place] + noise + request()[place + len(noise) :]
    if read := read_store_request(damaged):
        assert len(read.response(0, "")) % 2 == len(read.file_start("1.2")) % 2 == 0
