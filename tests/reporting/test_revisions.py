import pydicom

from prostate_node.reporting.revision import next_revision
from tests.support.dicom import series
from tests.support.validators import assert_valid


def test_the_same_analysis_keeps_its_objects_and_a_new_one_names_them(images, analyze):
    def objects(**options):
        result = analyze(series(images, 1), also=["rtstruct"], **options)
        return result, {file.stem: pydicom.dcmread(file) for file in result.dicom_files}

    _, first = objects()
    assert objects()[1] == first

    result, second = objects(psa=4.5)
    assert_valid(result.dicom_files)
    assert result.record["revision"] == 2
    for name, new in second.items():
        old = first[name]
        assert new.SOPInstanceUID != old.SOPInstanceUID
        assert new.SeriesInstanceUID != old.SeriesInstanceUID
        assert ("rev 2" in new.SeriesDescription, "rev" in old.SeriesDescription) == (True, False)
        cited = {element.value for element in new.iterall() if element.VR == "UI"}
        assert cited & {old.SOPInstanceUID, old.SeriesInstanceUID}, name
    assert "anatomy only" in second["report"].SeriesDescription


def test_a_number_is_not_used_again_when_the_folder_is_gone(tmp_path):
    assert next_revision("any", tmp_path / "gone", last_sent=3).number == 4
