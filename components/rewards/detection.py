"""Vision-R1's reward for object detection (Zhan et al. 2025)."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from components.data.cells import UnfitRow, answer_of, structured
from components.models.run_context import RunContext
from components.rewards.answers.blocks import last_fenced
from components.rewards.coordinates import Box, ScaledCoordinates, area, numbers, shared_area
from components.rewards.rows import RowReward
from components.types import Group, Score, Task
from components.utils.bounds import Count

Labelled = tuple[str, Box]
_EARLY, _LATE = (0.5, 0.75), (0.75, 0.9)
_MOST_BOXES = 1000


@dataclass(frozen=True)
class Objects:
    boxes: list[Labelled]
    pixels_per_unit: tuple[float, float]


@dataclass(frozen=True)
class Detection(ScaledCoordinates, RowReward[Objects]):
    """Boxes are matched one to one at the least L1 distance - 1[same label] - GIoU, and g is a match's GIoU.

    R = 1[a JSON list of boxes] + mean f(g; a, b) + f(count(g > a) / true boxes; 0.5, 0.75), where f(x; a, b) is 0 below
    a, 1 above b, and else x. (a, b) is (0.5, 0.75), and from `stricter_from` on (0.75, 0.9). Without `progressive`, the
    last two terms are mean max(g, 0) and count(g > 0.5) / true boxes. On an empty image no box earns 3, and any box 0.
    """

    progressive: bool = True
    stricter_from: Count = 1500
    name = "detection"
    advice = (
        'Give each row a list such as [{"bbox_2d": [x1, y1, x2, y2], "label": "cat"}] as its answer, in pixels. '
        'For an image without objects, write the text "[]".'
    )

    def expected(self, task: Task) -> Objects:
        given = structured(answer_of(task), "the answer")  # A list of one is read as its item.
        if (boxes := _boxes([given] if isinstance(given, dict) else given)) is None:
            raise UnfitRow("the answer is not a list of labelled boxes with an area")
        return Objects(boxes, self.pixels_per_unit(task))

    def reference(self, task: Task) -> str | None:
        objects = self.expected(task)
        units = objects.pixels_per_unit * 2
        scaled = [
            {"bbox_2d": [x / unit for x, unit in zip(box, units, strict=True)], "label": label}
            for label, box in objects.boxes
        ]
        return json.dumps(scaled) if scaled else None

    def measure(self, groups: Sequence[Group], run_context: RunContext) -> None:
        vars(self)["_is_late"] = run_context.progress.step >= self.stricter_from

    def grade(self, response: str, expected: Objects) -> Score:
        from scipy.optimize import linear_sum_assignment

        units, truth = expected.pixels_per_unit * 2, expected.boxes
        found = [(label, tuple(x * unit for x, unit in zip(box, units, strict=True))) for label, box in _read(response)]
        if not (found and truth):
            return Score(3.0 * (not found and not truth), not found and not truth)
        costs = [[_cost(own, true) for true in truth] for own in found]
        matches = [(found[row], truth[column]) for row, column in zip(*linear_sum_assignment(costs), strict=True)]
        overlaps = [generalised_iou(own[1], true[1]) for own, true in matches]
        low, high = _LATE if self.progressive and vars(self).get("_is_late") else _EARLY
        precision, recall = fmean(max(each, 0) for each in overlaps), sum(each > low for each in overlaps) / len(truth)
        if self.progressive:
            precision, recall = fmean(_stepped(each, low, high) for each in overlaps), _stepped(recall, *_EARLY)
        is_right = len(found) == len(truth) and min(overlaps) > 0.5 and all(own[0] == true[0] for own, true in matches)
        return Score(1 + precision + recall, is_right, {"precision": precision, "recall": recall}, success=is_right)


def generalised_iou(first: Box, second: Box) -> float:
    """IoU less the share of the smallest enclosing box that neither covers."""
    union = area(first) + area(second) - (shared := shared_area(first, second))
    hull = area((*map(min, first[:2], second[:2]), *map(max, first[2:], second[2:])))
    return shared / union - (hull - union) / hull


def _cost(own: Labelled, true: Labelled) -> float:
    distance = sum(abs(a - b) for a, b in zip(own[1], true[1], strict=True))
    return distance - (own[0] == true[0]) - generalised_iou(own[1], true[1])


def _stepped(value: float, low: float, high: float) -> float:
    return 0.0 if value < low else 1.0 if value > high else value


def _read(response: str) -> list[Labelled]:
    try:
        return _boxes(json.loads(last_fenced(response, ("json",)) or response)) or []
    except (ValueError, RecursionError):
        return []


def _boxes(value: object) -> list[Labelled] | None:
    if not (isinstance(value, list) and len(value) <= _MOST_BOXES and all(isinstance(each, dict) for each in value)):
        return None
    found = [(each.get("label"), numbers(each.get("bbox_2d", each.get("bbox")), 4)) for each in value]
    sound = [(label.strip().casefold(), box) for label, box in found if isinstance(label, str) and box and area(box)]
    return sound if len(sound) == len(found) else None
