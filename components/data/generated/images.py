"""Generated image tasks: count the dots, find a shape, or put shuffled pieces in order."""

from __future__ import annotations

import json
import random
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

from annotated_types import Ge, Le

from components.data.base import DataSource, Splits, made_up_pair
from components.data.fingerprint import task_id
from components.data.images import image_source_of
from components.data.splitting import split_tasks
from components.errors import ConfigError
from components.types import Task
from components.utils.bounds import Count, PositiveInt
from components.utils.seeds import derive_seed

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageDraw import ImageDraw

_COLOURS = ("red", "green", "blue", "orange", "purple")
_SHAPES = ("circle", "square", "triangle")
_CELLS = 4
"""The number of grid cells along each side. A dot has a cell to itself, so that none hides another."""

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Drawing:
    image: Image
    question: str
    answer: str
    wrong: str
    category: str
    solution: str | None = None
    """A response that earns the reward, where the answer itself is none."""


@dataclass
class ImageTasks(DataSource):
    """Tasks about square images of `size` pixels. No image occurs twice."""

    problems: PositiveInt = 2000
    size: Annotated[int, Ge(32), Le(2048)] = 112
    validation_size: Count | None = None
    test_size: Count | None = None

    templated = True
    name: ClassVar[str]

    @abstractmethod
    def draw(self, rng: random.Random) -> Drawing: ...

    def load(self) -> Splits:
        rng, tasks = random.Random(derive_seed("generated", self.name)), {}
        for number in range(1, self.problems + 1):
            made = self.draw(rng)
            images = (image_source_of(made.image),)
            tasks[images] = Task(
                task_id(made.question, made.answer, images),
                made.question,
                made.answer,
                solution=made.solution or made.answer,
                category=made.category,
                columns=made_up_pair(made.solution or made.answer, made.wrong),
                origin=f"{self.name}, {number}",
                images=images,
            )
        return split_tasks(list(tasks.values()), validation_size=self.validation_size, test_size=self.test_size)

    def describe(self) -> str:
        return f"{self.name} (generated)"

    def _canvas(self) -> tuple[Image, ImageDraw]:
        from PIL import Image, ImageDraw

        image = Image.new("RGB", (self.size, self.size), "white")
        return image, ImageDraw.Draw(image)


@dataclass
class Counting(ImageTasks):
    """From 1 to `most` dots of one size, each count as often as any other."""

    most: Annotated[int, Ge(2), Le(_CELLS**2)] = 4

    name = "counting"

    def draw(self, rng: random.Random) -> Drawing:
        (image, pen), cell = self._canvas(), self.size // _CELLS
        count, wrong = rng.sample(range(1, self.most + 1), 2)
        colour, width = rng.choice(_COLOURS), cell * 3 // 4
        for place in rng.sample(range(_CELLS**2), count):
            left, top = (cell * index + rng.randrange(cell - width) for index in divmod(place, _CELLS))
            _shape(pen, "circle", colour, (left, top, left + width, top + width))
        return Drawing(image, "How many dots are there? Answer with a number.", str(count), str(wrong), str(count))


@dataclass
class Grounding(ImageTasks):
    """Shapes of different colours, each in a quarter of its own. The answer is the box of one, in pixels."""

    shapes: Annotated[int, Ge(1), Le(4)] = 2

    name = "grounding"

    def draw(self, rng: random.Random) -> Drawing:
        image, shown, boxes = self.scene(rng)
        shape, colour = shown[0]
        question = (
            f"The image is {self.size} pixels wide and high. "
            f"Give the bounding box of the {colour} {shape} as [x1, y1, x2, y2]."
        )
        return Drawing(image, question, json.dumps(boxes[0]), json.dumps(boxes[1]), shape)

    def scene(self, rng: random.Random) -> tuple[Image, list[tuple[str, str]], list[Box]]:
        """The image, each shape with its colour, and a box in each quarter, of which the first hold the shapes."""
        (image, pen), half = self._canvas(), self.size // 2
        boxes = []
        for quarter in rng.sample(range(4), 4):
            side = rng.randint(half // 2, half - 2)
            left, top = (half * index + rng.randrange(half - side) for index in divmod(quarter, 2))
            boxes.append((left, top, left + side, top + side))
        shown = [(rng.choice(_SHAPES), colour) for colour in rng.sample(_COLOURS, self.shapes)]
        for (shape, colour), box in zip(shown, boxes, strict=False):
            _shape(pen, shape, colour, box)
        return image, shown, boxes


@dataclass
class Jigsaw(ImageTasks):
    """A large disc under a sky that pales downwards, cut into pieces and shuffled."""

    rows: PositiveInt = 1
    columns: PositiveInt = 2

    name = "jigsaw"

    def __post_init__(self) -> None:
        if not 2 <= self.rows * self.columns <= 9:
            raise ConfigError("A jigsaw has 2 to 9 pieces, a digit for each. Change data.rows or data.columns.")

    def draw(self, rng: random.Random) -> Drawing:
        width, height = self.size // self.columns, self.size // self.rows
        corners = [(column * width, row * height) for row in range(self.rows) for column in range(self.columns)]
        scene, (image, _) = self._scene(rng), self._canvas()
        shown_at = rng.sample(range(len(corners)), len(corners))
        for (left, top), place in zip(corners, shown_at, strict=True):
            image.paste(scene.crop((left, top, left + width, top + height)), corners[place])
        question = (
            f"This picture was cut into {self.rows} x {self.columns} pieces, which may have been shuffled. They are "
            f"numbered 1 to {len(corners)} in reading order. Give their right order, as digits without spaces."
        )
        answer = "".join(str(place + 1) for place in shown_at)
        return Drawing(image, question, answer, answer[::-1], f"{self.rows} x {self.columns}")

    def _scene(self, rng: random.Random) -> Image:
        (image, pen), size = self._canvas(), self.size
        darkest = rng.randrange(60, 140)
        for top in range(size):
            shade = darkest + (255 - darkest) * top // size
            pen.line((0, top, size, top), (shade, shade, 255))
        side = rng.randint(size * 3 // 5, size * 4 // 5)
        left, top = ((size - side) // 2 + rng.randint(-size // 12, size // 12) for _ in range(2))
        _shape(pen, "circle", rng.choice(("red", "green", "orange")), (left, top, left + side, top + side))
        return image


def _shape(pen: ImageDraw, shape: str, colour: str, box: Box) -> None:
    """Draw a shape. `box` ends after its last pixel, whereas Pillow's boxes end on it."""
    left, top, right, bottom = box[0], box[1], box[2] - 1, box[3] - 1
    if shape == "triangle":
        pen.polygon([(left, bottom), (right, bottom), ((left + right) // 2, top)], colour)
    else:
        (pen.ellipse if shape == "circle" else pen.rectangle)((left, top, right, bottom), colour)
