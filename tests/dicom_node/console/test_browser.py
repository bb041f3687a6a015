"""An admin's first ten minutes, in Chromium, with Orthanc routing by deploy/'s script."""

import re
from pathlib import Path
from urllib.error import HTTPError

import pytest
from playwright.sync_api import expect

from tests.support.dicom import change, save, series
from tests.support.nodes import FULL_SET
from tests.support.peers import LOOPBACK, free_port
from tests.support.viewer import chromium

ROUTING = Path(__file__).parents[3] / "deploy" / "orthanc" / "route-prostate.lua"
MARKUP = "<b><script>alert(1)</script>"


def test_from_a_rejected_caller_to_a_report_with_a_psa(
    start_node, start_orthanc, light, images, tmp_path, cleanup
):
    orthanc = start_orthanc(LuaScripts=[str(ROUTING)], StableAge=1)
    port, console = free_port(), free_port()
    node = start_node(bundle=light, listener={"port": port}, console={"port": console})
    node.await_line("The console is at")
    orthanc.introduce(port)
    with pytest.raises(HTTPError):
        orthanc.request("/modalities/node/echo", b"")

    page, complaints = cleanup.enter_context(chromium()).new_page(), []
    page.on("dialog", lambda dialog: complaints.append(dialog.message))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
    expect.set_options(timeout=90_000)
    page.goto(f"http://{LOOPBACK}:{console}")
    page.get_by_label("Password").fill((node.data / "first-password.txt").read_text().strip())
    page.get_by_role("button", name="Log in").click()

    page.get_by_role("link", name="See who, and why").click()
    page.get_by_role("button", name="Allow").click()
    expect(page.locator("#callers")).to_contain_text(f"from {LOOPBACK}")
    form = page.locator("#destinations .add")
    for label, value in {"Name": "orthanc", "AE title": "PACS", "Host": LOOPBACK}.items():
        form.get_by_label(label, exact=True).fill(value)
    form.get_by_role("button").click()
    expect(form.locator("output")).to_contain_text("host and port")
    form.get_by_label("Port").fill(str(orthanc.port))
    form.get_by_role("button").click()
    page.get_by_role("button", name="C-ECHO").click()
    expect(page.locator(".entry output")).to_contain_text("it answers C-ECHO")
    assert 'name = "orthanc"' in node.config.read_text()

    change(series(change(images, PatientName=MARKUP), 1), SeriesDescription=f"</td>{MARKUP}")
    orthanc.upload(save(images, tmp_path / "in"))
    page.get_by_role("link", name="Studies").click()
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator("#findings")).to_contain_text("1 lesion marked")
    expect(page.locator("#series")).to_contain_text(f"</td>{MARKUP}")
    page.get_by_label("Slice").fill("2")
    expect(page.locator(".viewer img")).to_have_attribute("src", re.compile("/2.png"))
    expect(page.locator(".viewer img")).to_have_js_property("naturalWidth", 960)
    assert [result.Modality for result in orthanc.await_results(6)] == FULL_SET

    page.get_by_label("PSA").fill("6,5")
    page.get_by_role("button", name="Run again").click()
    (report,) = [r for r in orthanc.await_results(12) if "rev 2 report" in r.SeriesDescription]
    assert "Prostate specific antigen density" in str(report)
    expect(page.locator("#findings")).to_contain_text("PSA 6.5 ng/mL")
    assert [complaint for complaint in complaints if "status of 400" not in complaint] == []
