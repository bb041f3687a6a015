"""OHIF in Chromium, reading from Orthanc's DICOMweb. Nothing leaves loopback."""

import http.client
import json
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from playwright.sync_api import sync_playwright

from tests.support.outside import installed, program
from tests.support.peers import LOOPBACK, eventually

OHIF = Path(__file__).parents[2] / "build" / "ohif" / "package" / "dist"
VIEWPORT = "cornerstone.getEnabledElements()[0]?.viewport"
CONFIG = {
    "routerBasename": "/",
    "extensions": [],
    "modes": [],
    "maxNumberOfWebWorkers": 1,
    "disableConfirmationPrompts": True,
    "investigationalUseDialog": {"option": "never"},
    "defaultDataSourceName": "orthanc",
    "dataSources": [
        {
            "namespace": "@ohif/extension-default.dataSourcesModule.dicomweb",
            "sourceName": "orthanc",
            "configuration": {
                **dict.fromkeys(("qidoRoot", "wadoRoot", "wadoUriRoot"), "/dicom-web"),
                "imageRendering": "wadors",
                "thumbnailRendering": "wadors",
                "enableStudyLazyLoad": True,
                "omitQuotationForMultipartRequest": True,
                "bulkDataURI": {"enabled": True},
            },
        }
    ],
}
FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}",
    "--no-proxy-server",
    "--disable-background-networking",
]


class Site(SimpleHTTPRequestHandler):
    """The viewer's files, with DICOMweb on the same origin."""

    def do_GET(self):
        if self.path.startswith("/dicom-web"):
            with closing(http.client.HTTPConnection(LOOPBACK, self.server.orthanc_port)) as orthanc:
                passed_on = {name: self.headers[name] for name in ("Accept", "Host")}
                orthanc.request("GET", self.path, headers=passed_on)
                reply = orthanc.getresponse()
                return self.answer(reply.status, reply.getheader("Content-Type"), reply.read())
        if self.path == "/app-config.js":
            return self.answer(
                200, "text/javascript", f"window.config = {json.dumps(CONFIG)}".encode()
            )
        self.path = "/index.html" if self.path.startswith("/viewer") else self.path
        return super().do_GET()

    def answer(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)


def await_drawn(page, selector):
    """OHIF draws a report's lines only when the image is next rendered."""
    eventually(lambda: page.evaluate(f"{VIEWPORT}?.render()") or page.locator(selector).count())


@contextmanager
def ohif_showing(orthanc, study_uid):
    site = ThreadingHTTPServer((LOOPBACK, 0), partial(Site, directory=installed(OHIF)))
    site.orthanc_port = orthanc.http_port
    Thread(target=site.serve_forever, daemon=True).start()
    try:
        with chromium() as browser:
            size = {"width": 1300, "height": 800}
            page = browser.new_page(viewport=size, service_workers="block", reduced_motion="reduce")
            page.set_default_timeout(120_000)
            page.add_init_script("localStorage.shownTours = '[\"basicViewerTour\"]'")
            page.goto(f"http://{LOOPBACK}:{site.server_port}/viewer?StudyInstanceUIDs={study_uid}")
            yield page
    finally:
        site.shutdown()
        site.server_close()
