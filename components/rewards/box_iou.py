"""The overlap of a box with the right one (VLM-R1, Shen et al. 2025)."""

import re
from dataclasses import dataclass

from components.data.cells import UnfitRow, answer_of
from components.data.images import size_of
from components.errors import ConfigError
from components.rewards.answers.blocks import tagged
from components.rewards.rows import RowReward
from components.types import Score, Task
from components.utils.bounds import Positive, PositiveInt, Share

Box = tuple[float, ...]
"""Left, top, right and bottom."""

_BOX = re.compile(r"[\[(]" + ",".join([r"\s*(-?\d{1,9}(?:\.\d*)?)\s*"] * 4) + r"[\])]")
_QWEN_SIDE = 28


@dataclass(frozen=True)
class Target:
    box: Box
    pixels_per_unit: tuple[float, float]
    """Of the response's coordinates, across and down."""


@dataclass(frozen=True)
class BoxIou(RowReward[Target]):
    """R = the area of the intersection over that of the union, for [x1, y1, x2, y2] and the answer's box in pixels.

    Where the response has `<answer>` tags only they are read. No box, an empty one, or several different ones earn 0.
    """

    threshold: Share = 0.5
    scale: Positive | None = None
    max_pixels: PositiveInt | None = None

    name = "box_iou"
    advice = "Give each row [x1, y1, x2, y2] in pixels as its answer, with x1 < x2 and y1 < y2."

    def __post_init__(self) -> None:
        if self.scale and self.max_pixels:
            raise ConfigError("reward.scale and reward.max_pixels each say what a coordinate means. Set only one.")

    def expected(self, task: Task) -> Target:
        if not (box := _only_box(answer_of(task))):
            raise UnfitRow(f"the answer {task.answer!r} is not one box with an area")
        if not (self.scale or self.max_pixels):
            return Target(box, (1.0, 1.0))
        if not task.images:
            raise UnfitRow("it has no image, whose size reward.scale and reward.max_pixels need")
        width, height = size_of(task.images[0])
        across, down = (self.scale, self.scale) if self.scale else self._as_qwen_sees(width, height)
        return Target(box, (width / across, height / down))

    def grade(self, response: str, expected: Target) -> Score:
        if not (said := _only_box(response)):
            return Score(0.0, False)
        box = tuple(value * unit for value, unit in zip(said, expected.pixels_per_unit * 2, strict=True))
        shared = _area((*map(max, box[:2], expected.box[:2]), *map(min, box[2:], expected.box[2:])))
        iou = shared / (_area(box) + _area(expected.box) - shared)
        return Score(iou, iou >= self.threshold, final_answer=_written(said))

    def reference(self, task: Task) -> str:
        target = self.expected(task)
        return _written(tuple(value / unit for value, unit in zip(target.box, target.pixels_per_unit * 2, strict=True)))

    def _as_qwen_sees(self, width: int, height: int) -> tuple[int, int]:
        from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import smart_resize

        try:
            down, across = smart_resize(height, width, _QWEN_SIDE, max_pixels=self.max_pixels or 0)
        except ValueError as error:
            raise UnfitRow(f"its image is too narrow ({error})") from None
        return across, down


def _only_box(text: str) -> Box | None:
    boxes = {tuple(map(float, found)) for part in tagged(text, "answer") or [text] for found in _BOX.findall(part)}
    return box if len(boxes) == 1 and _area(box := boxes.pop()) else None


def _area(box: Box) -> float:
    left, top, right, bottom = box
    return max(0.0, right - left) * max(0.0, bottom - top)


def _written(box: Box) -> str:
    return f"[{', '.join(f'{value:g}' for value in box)}]"
