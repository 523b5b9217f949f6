"""Boxes, and what a coordinate in a response means in pixels of the task's image."""

from dataclasses import dataclass

from components.data.cells import UnfitRow
from components.data.images import size_of
from components.errors import ConfigError
from components.types import Task
from components.utils.bounds import Positive, PositiveInt

Box = tuple[float, ...]
"""Left, top, right and bottom."""

_QWEN_SIDE = 28


@dataclass(frozen=True, kw_only=True)
class ScaledCoordinates:
    """The settings of a reward that reads coordinates."""

    scale: Positive | None = None
    max_pixels: PositiveInt | None = None

    def __post_init__(self) -> None:
        if self.scale and self.max_pixels:
            raise ConfigError("reward.scale and reward.max_pixels each say what a coordinate means. Set only one.")

    def pixels_per_unit(self, task: Task) -> tuple[float, float]:
        """Of the response's coordinates, across and down."""
        if not (self.scale or self.max_pixels):
            return 1.0, 1.0
        if not task.images:
            raise UnfitRow("it has no image, whose size reward.scale and reward.max_pixels need")
        width, height = size_of(task.images[0])
        across, down = (self.scale, self.scale) if self.scale else self._as_qwen_sees(width, height)
        return width / across, height / down

    def _as_qwen_sees(self, width: int, height: int) -> tuple[int, int]:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

        try:
            down, across = smart_resize(height, width, _QWEN_SIDE, max_pixels=self.max_pixels or 0)
        except ValueError as error:
            raise UnfitRow(f"its image is too narrow ({error})") from None
        return across, down


def area(box: Box) -> float:
    left, top, right, bottom = box
    return max(0.0, right - left) * max(0.0, bottom - top)


def shared_area(first: Box, second: Box) -> float:
    return area((*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:])))


def numbers(value: object, count: int) -> tuple[float, ...] | None:
    """The value as so many numbers, if it is a list of those and none is absurdly large."""
    if not (isinstance(value, list | tuple) and len(value) == count):
        return None
    return tuple(map(float, value)) if all(type(each) in (int, float) and abs(each) < 1e9 for each in value) else None
