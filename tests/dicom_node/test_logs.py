import logging

from prostate_node.dicom_node.logs import log_to_stderr


def test_an_error_is_logged_once_a_minute_and_never_with_what_it_quotes(capsys, monkeypatch):
    for name in ("prostate_node", "apscheduler", "dbos", "uvicorn"):
        monkeypatch.setattr(logging.getLogger(name), "handlers", [])
    log_to_stderr()
    name = "Wrexham^Ignatius"
    for _ in range(3):
        try:
            float(name)
        except ValueError:
            logging.getLogger("prostate_node.any").exception("It went wrong")
    log = capsys.readouterr().err
    assert (log.count("ValueError"), "float(name)" in log, name in log) == (1, True, False)
