"""One frame's attributes, wherever classic or Enhanced MR keeps them."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from pydicom.dataset import Dataset
from pydicom.tag import BaseTag, Tag

# The functional groups that are read (PS3.3 C.7.6.16 and C.8.13.5).
GROUPS = (
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "MREchoSequence",
    "MRModifierSequence",
    "MRDiffusionSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "UnassignedSharedConvertedAttributesSequence",
)


@cache
def _tag(keyword: str) -> BaseTag:
    return Tag(keyword)


class Tags:
    """Looks in the frame's own groups, then the shared ones, then the data set itself.

    An absent or empty attribute reads as nothing. One that is present but is not the number it
    should be raises ValueError, since a default in its place would be a silent misread.
    """

    def __init__(self, dataset: Dataset, frame: int = 0) -> None:
        self.dataset = dataset
        own = dataset.get("PerFrameFunctionalGroupsSequence") or []
        shared = dataset.get("SharedFunctionalGroupsSequence") or []
        holders = [*own[frame : frame + 1], *shared[:1]]
        self._layers = [*_groups(holders), *holders, dataset]

    def values(self, *keywords: str) -> list[Any]:
        """The values of the first of these attributes to have any."""
        for tag in map(_tag, keywords):
            for layer in self._layers:
                if tag in layer and not (element := layer[tag]).is_empty:
                    many = element.VM > 1 or element.VR == "SQ"
                    return list(element.value) if many else [element.value]
        return []

    def text(self, *keywords: str) -> str:
        return "\\".join(map(str, self.values(*keywords))).strip()

    def words(self, *keywords: str) -> frozenset[str]:
        return frozenset(str(value).strip().upper() for value in self.values(*keywords))

    def numbers(self, *keywords: str) -> tuple[float, ...]:
        numbers = tuple(map(float, self.values(*keywords)))
        if not all(map(math.isfinite, numbers)):
            raise ValueError(f"{keywords[0]} is not finite")
        return numbers

    def number(self, *keywords: str) -> float | None:
        return next(iter(self.numbers(*keywords)), None)

    def hint(self, *keywords: str) -> float | None:
        """A number that the pixels can be read without, so damage only makes it absent."""
        try:
            return self.number(*keywords)
        except (ValueError, TypeError, OverflowError):
            return None

    def value_maps(self) -> list[tuple[str, "Tags"]]:
        """Each real-world value map, after the code of its unit."""
        maps = [Tags(item) for item in self.values("RealWorldValueMappingSequence")]
        return [
            (Tags(unit).text("CodeValue"), mapping)
            for mapping in maps
            for unit in mapping.values("MeasurementUnitsCodeSequence")
        ]


def _groups(holders: Sequence[Dataset]) -> Iterator[Dataset]:
    for holder in holders:
        for keyword in GROUPS:
            yield from (holder.get(keyword) or [])[:1]
