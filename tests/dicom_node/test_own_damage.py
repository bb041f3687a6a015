"""The node's own database, disk, settings file or clock is damaged."""

import signal
import sqlite3
import sys
import time
from contextlib import closing

import pytest
import requests

from prostate_node.dicom_node.config.live import LOOKS_AT_A_CUT, LiveSettings
from prostate_node.dicom_node.config.reading import load_settings
from prostate_node.dicom_node.duties.routing import forget_destination, publish_routes
from prostate_node.dicom_node.state.store import Store
from tests.support.bench import Bench
from tests.support.dicom import change, new_series, series
from tests.support.lives import analysed, arrive, run_job
from tests.support.nodes import NodeProcess, invoke
from tests.support.peers import LOOPBACK, cli, eventually, free_port

PACS = {"name": "pacs", "ae_title": "PACS", "host": LOOPBACK, "port": 104}
SETTINGS = """[listener]
callers = [{ ae_title = "PACS" }]

[[destinations]]
name = "biopsy"
ae_title = "BIOPSY"
host = "127.0.0.1"
port = 104
results = ["rtstruct"]
"""
SET_BACK_BY_SIGNAL = """
import signal, time, time_machine
from prostate_node.dicom_node.cli import main
signal.signal(signal.SIGUSR1, lambda *_: time_machine.travel(time.time() - 86400).start())
main()
"""


def overwrite_table(file, table):
    """As a bad disk does: the start of the file is sound, and so the database opens."""
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        root = "SELECT rootpage FROM sqlite_master WHERE name = ?"
        (page,) = connection.execute(root, [table]).fetchone()
    with file.open("r+b") as content:
        content.seek((page - 1) * 4096)
        content.write(b"\xa5" * 4096)


def test_one_node_through_a_clock_that_is_set_back_a_lost_queue_and_a_damaged_database(
    start_orthanc, light, phantom_folder, tmp_path, cleanup
):
    pacs, port = start_orthanc(), free_port()
    destinations = [pacs.as_peer(results=["sr"])]
    node = NodeProcess(
        tmp_path,
        bundle=light,
        destinations=destinations,
        console={"port": port},
        studies={"quiet_s": 2},
    )
    node.command = [sys.executable, "-c", SET_BACK_BY_SIGNAL, *node.command[1:]]
    cleanup.callback(node.kill)
    node.start()
    (client := cleanup.enter_context(requests.Session())).trust_env = False

    def readiness():
        return client.get(f"http://{LOOPBACK}:{port}/readyz")

    assert eventually(lambda: readiness().ok)
    node.push(phantom_folder)
    node.process.send_signal(signal.SIGUSR1)
    (node.data / "jobs.db").unlink()
    pacs.await_results(1)
    for line in ("The clock was set back by 86400 s", "The job queue was deleted or damaged"):
        node.await_line(line)

    eventually(lambda: "stored in pacs" in node.log.read_text())
    overwrite_table(node.data / "node.db", "credentials")
    node.await_line("The node is not ready. The database node.db is damaged")
    assert (readiness().status_code, "move node.db" in readiness().text) == (503, True)
    checked = invoke(node, "check")
    assert (checked.exit_code, "FAILED database: " in checked.stdout) == (1, True)
    node.kill()
    refused = cli("serve", "--config", node.config)
    assert (refused.returncode, "node.db is damaged" in refused.stderr) == (2, True)

    (node.data / "node.db").unlink()
    assert "FAILED database: The database node.db has been deleted" in invoke(node, "check").stdout
    assert not (node.data / "node.db").exists()


@pytest.mark.usefixtures("blank_pictures")
def test_a_lost_database_is_rebuilt_from_the_data_folder(
    configure, store, light_models, clock, images, cleanup
):
    clock.now, settings = time.time(), configure(destinations=[PACS | {"callers": ["SCANNER"]}])
    node = Bench(settings, store, light_models, clock)
    node.send(images, "SCANNER")
    node.retry(psa_ng_ml=6.5)
    node.after(0)
    store.audit.record("objects received", caller="SCANNER", studies=[reported := node.key])
    undelivered = [row.file for row in store.outbox.of(reported)]
    (uploaded,) = node.upload(images[:1])
    node.send(new_series(series(images, 1), 1, StudyInstanceUID="1.2.3"))
    unfinished = node.key

    for file in store.spool.root.glob("node.db*"):
        file.unlink()
    assert "has been deleted" in store.database.fault()
    store = cleanup.enter_context(closing(Store(settings, lambda: clock.now)))
    node = Bench(settings, store, light_models, clock)
    study = store.studies.get(reported)
    assert (study.state, study.revision, study.psa_ng_ml) == ("complete", 1, 6.5)
    assert (study.identity["patient_id"], study.images) == ("PHANTOM", len(images))
    assert [row.file for row in store.outbox.next_batch("pacs")] == undelivered
    assert (store.studies.get(uploaded).is_upload, store.studies.get(unfinished).state) == (
        True,
        "waiting",
    )

    store.outbox.discard("pacs")
    clock.now += 3600
    node.run_jobs()
    assert not node.sweep_after(days=15)


@pytest.mark.usefixtures("blank_pictures")
def test_a_rebuilt_database_sends_nothing_that_a_correction_has_overtaken(
    configure, store, light_models, clock, images, cleanup
):
    clock.now, settings = time.time(), configure(destinations=[PACS])
    node = Bench(settings, store, light_models, clock)
    node.send(images)
    node.retry(psa_ng_ml=6.5)
    node.after(0)
    node.send(change(images, PatientID="OTHER"))
    for file in store.spool.root.glob("node.db*"):
        file.unlink()
    store = cleanup.enter_context(closing(Store(settings, lambda: clock.now)))
    Bench(settings, store, light_models, clock)
    study = store.studies.get(node.key)
    assert (study.state, study.revision, study.psa_ng_ml) == ("waiting", 1, None)
    assert store.outbox.undelivered() == {}


def test_a_destination_that_a_cut_file_lacked_gets_what_it_missed(store, tmp_path, clock):
    def save(text):
        file.write_text(text)
        for _ in range(2):
            live.watch()

    def report(key):
        (folder := store.spool.new_results(key)).mkdir(parents=True)
        (folder / "rtstruct.dcm").touch()
        arrive(store, key)
        folder = store.spool.relative(folder)
        run_job(store, analysed(f"{folder}/rtstruct.dcm", folder=folder), key)
        clock.now += 1

    (file := tmp_path / "node.toml").write_text(SETTINGS)
    live = LiveSettings(load_settings(file), file)
    live.follow(lambda settings: publish_routes(store, settings))
    report("before")
    save(SETTINGS.partition("[[")[0])
    report("meanwhile")
    assert store.outbox.undelivered() == {"biopsy": 1}
    save(SETTINGS)
    assert store.outbox.undelivered() == {"biopsy": 2}

    save(SETTINGS.partition("[[")[0])
    forget_destination(store, "biopsy")  # As when it is removed in the console.
    report("unwanted")
    save(SETTINGS)
    assert store.outbox.undelivered() == {"biopsy": 2}


def test_no_cut_through_the_settings_file_changes_what_a_destination_gets(tmp_path):
    (file := tmp_path / "node.toml").write_text(SETTINGS)
    live = LiveSettings(whole := load_settings(file), file)
    for length in range(len(SETTINGS)):
        for text in (SETTINGS[:length], SETTINGS):
            file.write_text(text)
            for _ in range(3):
                live.watch()
            assert live.current.destinations in (whole.destinations, ())
        assert (live.current, live.problem) == (whole, None)

    file.write_text(SETTINGS.partition("results")[0])  # Someone may really have meant it.
    for _ in range(LOOKS_AT_A_CUT):
        assert live.current == whole
        live.watch()
    assert "sr" in live.current.destinations[0].results
