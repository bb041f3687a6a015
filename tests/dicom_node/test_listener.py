import socket
from contextlib import ExitStack, closing

import pytest

from prostate_node.dicom_node.listener import Listener
from prostate_node.dicom_node.sender import store
from prostate_node.dicom_node.settings import Destination, ListenerSettings
from prostate_node.dicom_node.spool import Spool
from prostate_node.pipeline.errors import UsageError
from tests.support.dicom import change, load, save
from tests.support.peers import LOOPBACK, dcmtk, eventually, free_port

CALLERS = [
    {"ae_title": "PACS"},
    {"ae_title": "HERE", "addresses": ["127.0.0.0/30"]},
    {"ae_title": "ELSEWHERE", "addresses": ["127.0.0.9"]},
]


@pytest.fixture
def listen():
    with ExitStack() as listeners:
        yield lambda keep=None, port=0: listeners.enter_context(
            closing(Listener(ListenerSettings(port=port, callers=CALLERS), keep))
        )


def to(port, ae_title="PROSTATE_AI"):
    return Destination(name="node", ae_title=ae_title, host=LOOPBACK, port=port)


@pytest.mark.parametrize(
    ("calling", "called", "rejection"),
    [
        ("PACS", "PROSTATE_AI", None),
        ("HERE", "PROSTATE_AI", None),
        ("STRANGER", "PROSTATE_AI", "Calling AE Title Not Recognized"),
        ("ELSEWHERE", "PROSTATE_AI", "Calling AE Title Not Recognized"),
        ("PACS", "OTHER", "Called AE Title Not Recognized"),
    ],
)
def test_only_known_callers_are_answered(calling, called, rejection, listen, caplog):
    echo = dcmtk("echoscu", listen().port, calling=calling, called=called)
    assert (echo.returncode == 0) == (rejection is None)
    if rejection:
        assert rejection in echo.stderr
        eventually(lambda: f"Rejected '{calling}' at {LOOPBACK}" in caplog.text, 5)


def test_an_acknowledged_image_is_on_disk_under_a_safe_name(listen, images, tmp_path):
    spool = Spool(tmp_path)
    spool.reset()
    port = listen(lambda got: spool.store(got.study, got.sop_instance_uid, got.encoded)).port
    (image,) = change(images[:1], StudyInstanceUID="../../up", SOPInstanceUID="../../../x")
    assert list(store([image], to(port), calling="PACS")) == [None]
    (kept,) = load(tmp_path / "images")
    assert kept.PixelData == image.PixelData
    assert [file.parts[-3] for file in tmp_path.rglob("*.dcm")] == ["images"]


def test_an_image_that_cannot_be_kept_is_refused(listen, images, tmp_path):
    spool = Spool(tmp_path / "gone")
    port = listen(lambda got: spool.store(got.study, got.sop_instance_uid, got.encoded)).port
    sent = dcmtk("storescu", port, "-v", "+sd", save(images[:1], tmp_path / "in"))
    assert "Refused: OutOfResources" in sent.stdout + sent.stderr


def test_an_image_of_no_study_is_refused(listen, images):
    errors = store(change(images[:1], StudyInstanceUID=None), to(listen().port), calling="PACS")
    assert list(errors) == ["PROSTATE_AI answered with status 0xC000"]


def test_a_study_is_in_transit_while_its_association_is_open(listen, images):
    received = []
    listener = listen(received.append)
    sending = store(images[:2], to(listener.port), calling="PACS")
    next(sending)
    assert listener.studies_in_transit() == {received[0].study}
    list(sending)
    eventually(lambda: not listener.studies_in_transit(), 5)


def test_a_silent_connection_holds_up_nobody(listen):
    port = listen().port
    with socket.create_connection((LOOPBACK, port)):
        assert dcmtk("echoscu", port, "--acse-timeout", "5").returncode == 0


def test_a_port_in_use_is_named(listen):
    port = listen().port
    with pytest.raises(UsageError, match=f"Cannot listen on {LOOPBACK}:{port}"):
        listen(port=port)


def test_the_sender_says_why_it_failed(listen, images):
    port = listen(lambda _: None).port
    assert "rejected the association" in next(store(images[:1], to(port, "X"), calling="PACS"))
    assert "no association with" in next(store(images[:1], to(free_port()), calling="PACS"))
    change(images[:1], SOPClassUID="1.2.3")
    errors = list(store(images[:2], to(port), calling="PACS"))
    assert errors == ["PROSTATE_AI does not accept 1.2.3", None]
