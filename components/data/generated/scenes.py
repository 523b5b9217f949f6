"""Further tasks on pictures of a few shapes: classify, click, detect, and draw."""

import json
import random
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from components.data.generated.images import Box, Drawing, Grounding

_IN_TAGS = "Think in <think></think>, and then answer in <answer></answer>."


@dataclass
class ShapeClasses(Grounding):
    """One shape, to be named."""

    shapes: Annotated[int, Ge(1), Le(1)] = 1
    name = "shape_classes"

    def draw(self, rng: random.Random) -> Drawing:
        image, ((shape, colour),), _ = self.scene(rng)
        solution = f"<think>It is a {colour} {shape}.</think><answer>{shape}</answer>"
        return Drawing(image, f"Is this a circle, a square or a triangle? {_IN_TAGS}", shape, "a star", shape, solution)


class Screens(Grounding):
    """Shapes as buttons. One is to be clicked, or else the screen is to be scrolled."""

    name = "screens"

    def draw(self, rng: random.Random) -> Drawing:
        image, ((shape, colour), *_), (box, *_) = self.scene(rng)
        goal, true, action = "See what is further down", {"action": "scroll"}, dict[str, object](action="scroll")
        if rng.random() < 0.8:
            goal, true = f"Press the {colour} {shape}", {"action": "click"}
            action = {"action": "click", "coordinate": [(box[0] + box[2]) // 2, (box[1] + box[3]) // 2]}
        form = '{"action": "click", "coordinate": [x, y]} or {"action": "scroll"}'
        question = f"The screen is {self.size} pixels wide and high. {goal}. {_IN_TAGS} Your answer is {form}."
        answer = json.dumps({**true, "box": box} if "coordinate" in action else true)
        solution = f"<think>{goal}.</think><answer>{json.dumps(action)}</answer>"
        return Drawing(image, question, answer, "<answer>back</answer>", true["action"], solution)


class Objects(Grounding):
    """All shapes are to be found."""

    name = "objects"

    def draw(self, rng: random.Random) -> Drawing:
        image, shown, boxes = self.scene(rng)
        answer = json.dumps([{"bbox_2d": box, "label": shape} for (shape, _), box in zip(shown, boxes, strict=False)])
        form = '[{"bbox_2d": [x1, y1, x2, y2], "label": "circle"}]'
        question = f"The image is {self.size} pixels wide and high. List every circle, square and triangle as {form}."
        return Drawing(image, question, answer, "[]", str(len(shown)))


class Drawings(Grounding):
    """The picture is to be written as an SVG."""

    name = "drawings"

    def draw(self, rng: random.Random) -> Drawing:
        image, shown, boxes = self.scene(rng)
        opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.size} {self.size}">'
        elements = "".join(_element(*each, box) for each, box in zip(shown, boxes, strict=False))
        question = f"Write this picture as an SVG that begins with {opening}"
        return Drawing(image, question, f"{opening}{elements}</svg>", f"{opening}</svg>", str(len(shown)))


def _element(shape: str, colour: str, box: Box) -> str:
    left, top, right, bottom = box
    middle, side = (left + right) / 2, right - left
    forms = {
        "circle": f'circle cx="{middle:g}" cy="{(top + bottom) / 2:g}" r="{side / 2:g}"',
        "square": f'rect x="{left}" y="{top}" width="{side}" height="{side}"',
        "triangle": f'polygon points="{left},{bottom} {right},{bottom} {middle:g},{top}"',
    }
    return f'<{forms[shape]} fill="{colour}"/>'
