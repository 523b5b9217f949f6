"""The overlap of a box with the right one (VLM-R1, Shen et al. 2025)."""

import re
from dataclasses import dataclass

from components.data.cells import UnfitRow, answer_of
from components.rewards.answers.blocks import tagged
from components.rewards.coordinates import Box, ScaledCoordinates, area, shared_area
from components.rewards.rows import RowReward
from components.types import Score, Task
from components.utils.bounds import Share

_BOX = re.compile(r"[\[(]" + ",".join([r"\s*(-?\d{1,9}(?:\.\d*)?)\s*"] * 4) + r"[\])]")


@dataclass(frozen=True)
class Target:
    box: Box
    pixels_per_unit: tuple[float, float]
    """Of the response's coordinates, across and down."""


@dataclass(frozen=True)
class BoxIou(ScaledCoordinates, RowReward[Target]):
    """R = the area of the intersection over that of the union, for [x1, y1, x2, y2] and the answer's box in pixels.

    Where the response has `<answer>` tags only they are read. No box, an empty one, or several different ones earn 0.
    """

    threshold: Share = 0.5

    name = "box_iou"
    advice = "Give each row [x1, y1, x2, y2] in pixels as its answer, with x1 < x2 and y1 < y2."

    def expected(self, task: Task) -> Target:
        if not (box := _only_box(answer_of(task))):
            raise UnfitRow(f"the answer {task.answer!r} is not one box with an area")
        return Target(box, self.pixels_per_unit(task))

    def grade(self, response: str, expected: Target) -> Score:
        if not (said := _only_box(response)):
            return Score(0.0, False)
        box = tuple(value * unit for value, unit in zip(said, expected.pixels_per_unit * 2, strict=True))
        shared = shared_area(box, expected.box)
        iou = shared / (area(box) + area(expected.box) - shared)
        return Score(iou, iou >= self.threshold, final_answer=_written(said))

    def reference(self, task: Task) -> str:
        target = self.expected(task)
        return _written(tuple(value / unit for value, unit in zip(target.box, target.pixels_per_unit * 2, strict=True)))


def _only_box(text: str) -> Box | None:
    boxes = {tuple(map(float, found)) for part in tagged(text, "answer") or [text] for found in _BOX.findall(part)}
    return box if len(boxes) == 1 and area(box := boxes.pop()) else None


def _written(box: Box) -> str:
    return f"[{', '.join(f'{value:g}' for value in box)}]"
