"""Every flaw of a study: of its T2, of its chosen diffusion images, and of its files."""

from prostate_node.pipeline.anatomy import Anatomy
from prostate_node.pipeline.exam import Exam
from prostate_node.pipeline.pair_choice import ChosenPair
from prostate_node.pipeline.quality.flaws import Cause, Flaw
from prostate_node.pipeline.quality.t2 import t2_flaws


def study_flaws(exam: Exam, anatomy: Anatomy, chosen: ChosenPair | None) -> list[Flaw]:
    doubts = [doubt[0].lower() + doubt[1:].removesuffix(".") for doubt in exam.doubts]
    return [
        *t2_flaws(anatomy),
        *(chosen.flaws if chosen else ()),
        *(Flaw(Cause.SEVERAL_EXAMINATIONS, doubt) for doubt in doubts),
    ]
