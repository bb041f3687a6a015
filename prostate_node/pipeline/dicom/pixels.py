"""Decode frames into real values."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pydicom.pixels.utils import pixel_array

from prostate_node.pipeline.dicom.files import read_dataset
from prostate_node.pipeline.dicom.frames import ADC_UNIT, Frame
from prostate_node.pipeline.dicom.tags import Tags
from prostate_node.pipeline.dicom.vendors import PHILIPS_SCALE_SLOPE
from prostate_node.pipeline.errors import Declined
from prostate_node.pipeline.geometry import Array


def read_pixels(frames: Sequence[Frame], *, comparable: bool = False) -> Array:
    """Frames of one stack as float32 (frame, y, x).

    With `comparable`, signal is on a scale that holds from one series to the next.
    """
    pixels = np.empty((len(frames), *frames[0].plane.matrix), np.float32)
    by_instance = defaultdict(list)
    for at, frame in enumerate(frames):
        by_instance[frame.sop_instance_uid].append(at)
    try:
        for places in by_instance.values():
            dataset = read_dataset(frames[places[0]].file, pixels=True)
            for at in places:
                index = (frames[at].number or 1) - 1
                slope, intercept = _scaling(Tags(dataset, index), comparable)
                with np.errstate(over="raise", invalid="raise"):
                    pixels[at] = pixel_array(dataset, index=index) * np.float32(slope) + intercept
    except Exception as error:  # Each decoder fails in its own way.
        raise Declined(
            f"Series {frames[0].series.number} has unreadable pixels: "
            "a file is cut short, damaged, or in a compression that cannot be decoded."
        ) from error
    return pixels


def _scaling(tags: Tags, comparable: bool) -> tuple[float, float]:
    """A real-world value map and a rescale both start from stored values: never chain them."""
    if comparable and (philips_slope := PHILIPS_SCALE_SLOPE.number(tags)):
        return 1 / philips_slope, 0
    for unit, mapping in tags.value_maps():
        if ADC_UNIT.search(unit) and (slope := mapping.number("RealWorldValueSlope")):
            return slope, mapping.number("RealWorldValueIntercept") or 0
    slope = tags.number("RescaleSlope")
    if slope is not None and slope <= 0:
        raise ValueError("RescaleSlope is not positive")
    return slope or 1, tags.number("RescaleIntercept") or 0
