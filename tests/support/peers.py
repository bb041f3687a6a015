"""Real processes on loopback: the node itself, Orthanc and DCMTK."""

import json
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path

import pydicom

from prostate_node.dicom_node.ledger import Ledger
from tests.support.outside import program

COMMAND = Path(sys.executable).with_name("prostate-node")
LOOPBACK = "127.0.0.1"


def cli(*arguments, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )


def free_port():
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]


def eventually(check, seconds=120):
    """The first true value of `check()`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := check():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"still false after {seconds} s")


def dcmtk(tool, port, *arguments, calling="PACS", called="PROSTATE_AI"):
    command = [program(tool), "-aet", calling, "-aec", called, LOOPBACK, str(port), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


class Process:
    def __init__(self, command, log):
        self.command, self.log, self.process = command, log, None

    def launch(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class NodeProcess(Process):
    def __init__(self, folder, destinations, quiet_s=0.3, last_destination=""):
        self.port, self.config, self.data = free_port(), folder / "node.toml", folder / "data"
        self.config.write_text(
            f'[listener]\nport = {self.port}\ncallers = [{{ ae_title = "PACS" }}]\n'
            f"[studies]\nquiet_s = {quiet_s}\n"
            + "".join(
                f'[[destinations]]\nname = "{name}"\nae_title = "PACS"\n'
                f'host = "{LOOPBACK}"\nport = {port}\n'
                for name, port in destinations.items()
            )
            + last_destination
        )
        super().__init__([COMMAND, "serve", "--config", self.config], folder / "node.log")

    def start(self):
        self.launch()
        eventually(lambda: "is listening" in self.log.read_text() or self.process.poll())
        assert self.process.poll() is None, self.log.read_text()

    def push(self, folder):
        sent = dcmtk("storescu", self.port, "--required", "+sd", "+r", folder)
        assert sent.returncode == 0, sent.stderr

    def studies(self):
        with closing(Ledger(self.data)) as ledger:
            return ledger.latest_studies(100)

    def has_delivered(self, name):
        rows = [row for rows in self.studies().values() for row in rows if row.destination == name]
        return bool(rows) and all(row.due_at is None and not row.to_withdraw for row in rows)

    def states(self):
        return sorted(study.state for study in self.studies())


class Orthanc(Process):
    def __init__(self, folder, **more):
        self.port, self.http_port = free_port(), free_port()
        config = {
            "DicomAet": "PACS",
            "DicomPort": self.port,
            "HttpPort": self.http_port,
            "StorageDirectory": str(folder / "orthanc"),
            "IndexDirectory": str(folder / "orthanc"),
            "SyncStorageArea": False,
        }
        (folder / "orthanc.json").write_text(json.dumps(config | more))
        super().__init__([program("Orthanc"), folder / "orthanc.json"], folder / "orthanc.log")

    def start(self):
        self.launch()
        eventually(lambda: self.request("/system"))

    def request(self, path, body=None, method=None):
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        url = f"http://{LOOPBACK}:{self.http_port}{path}"
        request = urllib.request.Request(
            url, content, {"Content-Type": "text/plain"}, method=method
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply) if "json" in reply.headers.get_content_type() else reply.read()

    def upload(self, folder):
        """Returns Orthanc's name for the study."""
        replies = [self.request("/instances", file.read_bytes()) for file in folder.rglob("*.dcm")]
        return replies[0]["ParentStudy"]

    def push(self, study, port):
        node = {"AET": "PROSTATE_AI", "Host": LOOPBACK, "Port": port}
        self.request("/modalities/node", node, "PUT")
        assert self.request("/modalities/node/store", study.encode())["FailedInstancesCount"] == 0

    def results(self, study=None):
        """The first object of each series but MR ones, by series number."""
        found = self.request(f"/studies/{study}/series" if study else "/series?expand")
        files = [
            self.request(f"/instances/{instance}/file")
            for series in found
            if series["MainDicomTags"]["Modality"] != "MR"
            for instance in series["Instances"][:1]
        ]
        return sorted((pydicom.dcmread(BytesIO(f)) for f in files), key=lambda r: r.SeriesNumber)

    def await_results(self, count, study=None):
        return eventually(lambda: len(found := self.results(study)) >= count and found)
