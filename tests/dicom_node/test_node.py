"""`prostate-node serve` between real peers."""

import signal
import stat

import highdicom as hd
import numpy as np
from pydicom.sr.codedict import codes

from prostate_node.pipeline.itk import read_volume
from prostate_node.pipeline.keys import key_of
from prostate_node.training.phantom_dicom import phantom_study
from tests.support.dicom import dice, load, save, seg_labels, series, without
from tests.support.outside import data
from tests.support.peers import cli, eventually, free_port

FULL_SET = ["SEG", "SEG", "SEG", "SR", "OT", "DOC"]


def modalities(results):
    return [result.Modality for result in results]


def test_a_real_study_goes_from_orthanc_to_the_node_and_its_results_come_back(orthanc, start_node):
    source = data("studies", "ProstateX-0000")
    orthanc.start()
    node = start_node({"pacs": orthanc.port})
    study = orthanc.upload(source)
    orthanc.push(study, node.port)

    results = orthanc.await_results(6, study)
    assert modalities(results) == FULL_SET
    assert orthanc.request("/studies") == [study]

    t2 = series(load(source), 4)
    gland, _, lesions = (seg_labels(seg, t2) for seg in results[:3])
    zones, cancer = (
        read_volume(data("reference-masks", "ProstateX-0000", f"{name}.nii.gz"))
        for name in ("zones", "lesions")
    )
    assert dice(gland > 0, zones.voxels > 0) >= 0.85

    hits = lesions[(cancer.voxels > 0) & (lesions > 0)]
    assert hits.size
    number = np.bincount(hits).argmax()
    lesion_x, gland_x = (
        zones.grid.to_lps(np.argwhere(mask))[:, 0].mean() for mask in (lesions == number, gland)
    )
    assert 0 < lesion_x < gland_x  # Left of the scanner's middle, right of the gland's.
    report = hd.sr.ComprehensiveSR.from_dataset(results[3]).content
    group = report.get_volumetric_roi_measurement_groups(finding_type=codes.SCT.Lesion)[number - 1]
    assert group.finding_sites[0].laterality == codes.SCT.Right


def test_one_node_through_declines_late_images_resends_and_a_psa(
    orthanc, start_node, phantom, images, tmp_path
):
    orthanc.start()
    wishes = 'results = ["SEG", "sr", "pdf", "rtstruct"]\nwithdraw = true\n'
    node = start_node({"dead": free_port(), "pacs": orthanc.port}, last_destination=wishes)
    second = cli("serve", "--config", node.config)
    assert (second.returncode, "Another node is using" in second.stderr) == (2, True)

    node.push(save(without(phantom_study(phantom, name="no T2"), 1), tmp_path / "no-t2"))
    node.push(save(series(images, 1), tmp_path / "t2"))
    *first, notice = orthanc.await_results(6)
    assert modalities(first) == ["SEG", "SEG", "SR", "DOC", "RTSTRUCT"]
    assert "NOT ANALYSED" in notice.SeriesDescription
    listing = cli("studies", "--config", node.config).stdout
    assert "declined\n    The study has no axial T2" in listing
    assert "dead: 0 of 1 stored; no association with" in listing

    node.push(save(without(images, 1), tmp_path / "diffusion"))
    *results, note = orthanc.await_results(6 + 6 + 1)
    assert note.ConceptNameCodeSequence[0].CodeValue == "113001"
    withdrawn = {e.value for e in note.iterall() if e.keyword == "ReferencedSOPInstanceUID"}
    assert withdrawn == {old.SOPInstanceUID for old in first}
    assert sum("rev 2" in result.SeriesDescription for result in results) == 6

    def settled_rows(count):
        rows = [r for rows in node.studies().values() for r in rows if r.destination == "pacs"]
        return node.states() == ["complete", "declined"] and len(rows) == count

    node.push(save(images + results, tmp_path / "again"))
    eventually(lambda: settled_rows(13))
    uid = images[0].StudyInstanceUID
    assert cli("retry", uid, "--config", node.config).returncode == 0
    eventually(lambda: settled_rows(13 + 6) and node.has_delivered("pacs"))
    assert len(orthanc.results()) == 13  # The same analysis, under the same UIDs.

    assert cli("retry", uid, "--psa", 6.5, "--config", node.config).returncode == 0
    latest = [r for r in orthanc.await_results(20) if "report, rev 3" in r.SeriesDescription]
    assert "Prostate specific antigen density" in str(*latest)

    node.process.send_signal(signal.SIGTERM)
    assert node.process.wait(60) == 0
    log = node.log.read_text()
    assert f"Study {key_of(uid)}: complete" in log
    assert not any(text in log for text in ("PHANTOM", images[0].StudyInstanceUID, "Traceback"))
    assert not any(path.stat().st_mode & stat.S_IRWXO for path in node.data.rglob("*"))


def test_nothing_acknowledged_is_lost_to_kills_or_an_outage(orthanc, start_node, phantom_folder):
    node = start_node({"pacs": orthanc.port}, quiet_s=2)
    node.push(phantom_folder)
    node.kill()
    assert node.states() == ["receiving"]

    node.start()
    eventually(lambda: node.states() == ["analysing"])
    node.kill()

    node.start()
    eventually(lambda: "not delivered to pacs" in node.log.read_text())
    node.kill()

    orthanc.start()
    node.start()
    eventually(lambda: node.has_delivered("pacs"))
    assert modalities(orthanc.results()) == FULL_SET
