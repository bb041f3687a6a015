"""The Structured Report: TID 1500, with a measurement group for each segment."""

from collections.abc import Iterable, Sequence

import highdicom as hd
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid

from prostate_node.pipeline.exam import Scan
from prostate_node.pipeline.models.preprocessing import Zone
from prostate_node.reporting import wording
from prostate_node.reporting.names import Record
from prostate_node.reporting.seg import PERIPHERAL_ZONE, PROSTATE, TRANSITION_ZONE, Segmentations
from prostate_node.reporting.sources import new_series, reference_to

# Concepts that the standard has no code for.
SCHEME = "99PROSTATENODE"
DIAMETERS = (
    Code("RL", SCHEME, "Right-left diameter"),
    Code("AP", SCHEME, "Antero-posterior diameter"),
    Code("SI", SCHEME, "Supero-inferior diameter"),
)
SCORE = Code("SCORE", SCHEME, "Lesion score, not a probability")
PATIENT_SCORE = Code("PATIENT_SCORE", SCHEME, "Patient score, not a probability")
SEXTANT = Code("SEXTANT", SCHEME, "Prostate sextant")

PROSTATE_MRI = Code("719178004", "SCT", "Multiparametric MRI of prostate")
CUBIC_CM = Code("cm3", "UCUM", "cm3")
MILLIMETRE = Code("mm", "UCUM", "mm")
SQUARE_UM_PER_S = Code("um2/s", "UCUM", "um2/s")
ZONE_CODES = {"peripheral": PERIPHERAL_ZONE, "transition": TRANSITION_ZONE}
SIDE_CODES = {"right": codes.SCT.Right, "left": codes.SCT.Left}
DEVICE_UID = generate_uid(entropy_srcs=[wording.PRODUCT])

Group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations


def make_report(
    record: Record, inputs: Iterable[Scan], segs: Segmentations, header: Dataset
) -> Dataset:
    gland = record["gland"]
    of_gland = [_volume(gland["volume_ml"]), *_diameters(gland["diameters_mm"])]
    if wording.patient_score_line(record):
        score = record["patient_score"]
        of_gland.append(hd.sr.Measurement(PATIENT_SCORE, score, codes.UCUM.NoUnits))
    groups = [
        _group(segs.gland, 1, of_gland),
        _group(segs.zones, Zone.PERIPHERAL, [_volume(gland["peripheral_ml"])]),
        _group(segs.zones, Zone.TRANSITION, [_volume(gland["transition_ml"])]),
        *(_lesion_group(segs.lesions, lesion) for lesion in record["lesions"] if segs.lesions),
    ]
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid=DEVICE_UID, name=wording.PRODUCT)
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=PROSTATE_MRI,
        imaging_measurements=groups,
        title=codes.DCM.ImagingMeasurementReport,
    )
    content[0].ContentSequence.append(_remarks(record))

    images = {f.sop_instance_uid: f for scan in inputs for f in scan.frames}
    report = hd.sr.ComprehensiveSR(
        evidence=[
            *(reference_to(frame, header) for frame in images.values()),
            *filter(None, (segs.gland, segs.zones, segs.lesions)),
        ],
        content=content[0],
        is_complete=True,
        **new_series(9004, "Prostate AI report"),
    )
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = SCHEME, wording.PRODUCT
    report.CodingSchemeIdentificationSequence = [scheme]
    return report


def _remarks(record: Record) -> hd.sr.ContainerContentItem:
    comments = [
        wording.RESEARCH_USE,
        *filter(None, [wording.patient_score_line(record)]),
        *record["warnings"],
        wording.method(record),
    ]
    texts = [
        (codes.DCM.Summary, wording.summary(record)),
        *((codes.DCM.Comment, comment) for comment in comments),
    ]
    contains = hd.sr.RelationshipTypeValues.CONTAINS
    evaluations = Code("C0034375", "UMLS", "Qualitative Evaluations")
    container = hd.sr.ContainerContentItem(evaluations, False, relationship_type=contains)
    container.ContentSequence = hd.sr.ContentSequence(
        [hd.sr.TextContentItem(*text, contains) for text in texts]
    )
    return container


def _lesion_group(seg: Dataset, lesion: Record) -> Group:
    measurements = [
        _volume(lesion["volume_ml"]),
        *_diameters(lesion["diameters_mm"]),
        hd.sr.Measurement(
            codes.DCM.ApparentDiffusionCoefficient,
            lesion["mean_adc_um2_s"],
            SQUARE_UM_PER_S,
            derivation=codes.SCT.Mean,
        ),
        hd.sr.Measurement(SCORE, lesion["score"], codes.UCUM.NoUnits),
    ]
    site = hd.sr.FindingSite(ZONE_CODES[lesion["zone"]], laterality=SIDE_CODES[lesion["side"]])
    sextants = [
        hd.sr.QualitativeEvaluation(SEXTANT, Code(name.upper().replace(" ", "_"), SCHEME, name))
        for name in lesion["sextants"]
    ]
    return _group(seg, lesion["number"], measurements, site, sextants)


def _group(
    seg: Dataset,
    number: int,
    measurements: Sequence[hd.sr.Measurement],
    site: hd.sr.FindingSite | None = None,
    evaluations: Sequence[hd.sr.QualitativeEvaluation] | None = None,
) -> Group:
    segment = seg.SegmentSequence[number - 1]
    return Group(
        tracking_identifier=hd.sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
        referenced_segment=hd.sr.ReferencedSegment(
            seg.SOPClassUID,
            seg.SOPInstanceUID,
            int(number),
            source_series=hd.sr.SourceSeriesForSegmentation(
                seg.ReferencedSeriesSequence[0].SeriesInstanceUID
            ),
        ),
        finding_type=segment.SegmentedPropertyTypeCodeSequence[0],
        finding_sites=[site or hd.sr.FindingSite(PROSTATE)],
        measurements=measurements,
        qualitative_evaluations=evaluations,
    )


def _volume(ml: float) -> hd.sr.Measurement:
    method = codes.DCM.SumOfSegmentedVoxelMethodForVolume
    return hd.sr.Measurement(codes.SCT.Volume, ml, CUBIC_CM, method=method)


def _diameters(diameters_mm: dict[str, float]) -> list[hd.sr.Measurement]:
    return [
        hd.sr.Measurement(name, mm, MILLIMETRE)
        for name, mm in zip(DIAMETERS, diameters_mm.values(), strict=True)
    ]
