"""One exam in, its findings out."""

from prostate_node.pipeline.anatomy import segment_anatomy
from prostate_node.pipeline.classification import classify_patient
from prostate_node.pipeline.errors import UnusableDiffusion
from prostate_node.pipeline.exam import Exam
from prostate_node.pipeline.findings import Findings
from prostate_node.pipeline.lesions import assess_lesions
from prostate_node.pipeline.measure import measure_gland
from prostate_node.pipeline.models.bundle import Bundle
from prostate_node.pipeline.quality import quality_warnings
from prostate_node.pipeline.region import crop_to_gland


def analyse(exam: Exam, models: Bundle) -> Findings:
    """Raises `Declined` when the images cannot give a result that is safe to show."""
    anatomy = segment_anatomy(exam.t2.load(), models.anatomy)
    assessment = classification = why_not_assessed = None
    try:
        region = crop_to_gland(exam, anatomy, models.lesions.plan.sampling)
        assessment = assess_lesions(region, anatomy, models.lesions, models.scorer)
        if models.patient:
            classification = classify_patient(region, anatomy, models.patient)
    except UnusableDiffusion as why:
        why_not_assessed = str(why)
    return Findings(
        bundle_version=models.version,
        learnt_real_lesions=any(member.real_cancers for member in models.lesions.members),
        t2=exam.t2,
        zones=anatomy.zones,
        gland=measure_gland(anatomy),
        assessment=assessment,
        classification=classification,
        why_not_assessed=why_not_assessed,
        warnings=(*quality_warnings(exam.t2, anatomy, assessment), *exam.warnings),
    )
