"""Every flaw of a study: of its T2, of its chosen diffusion images, and of its files."""

from prostate_node.pipeline.anatomy import Anatomy
from prostate_node.pipeline.exam import Exam
from prostate_node.pipeline.pair_choice import ChosenPair
from prostate_node.pipeline.quality.flaws import Flaw
from prostate_node.pipeline.quality.t2 import t2_flaws


def study_flaws(exam: Exam, anatomy: Anatomy, chosen: ChosenPair | None) -> list[Flaw]:
    flaws = [*t2_flaws(anatomy)]
    if chosen:
        flaws += chosen.flaws
    return flaws
