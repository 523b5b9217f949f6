"""Any text as tasks: predict its next sentence, or one in the middle (RLPT, Li et al. 2025)."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from components.data.formats.text import check_encoding, decode
from components.data.generated.base import Generated, row
from components.data.generated.words import CITIES, JOBS, NAMES, THINGS
from components.errors import ConfigError
from components.types import Task
from components.utils.bounds import PositiveInt, Share

_FOLLOWING = 3


@dataclass
class Segments(Generated):
    """From the paragraphs of the text file at path or, without one, from made-up stories."""

    path: str | None = None
    context: PositiveInt = 8
    middle_share: Share = 0.3
    encoding: str | None = None

    name = "segments"

    def __post_init__(self) -> None:
        if self.path and not Path(self.path).is_file():
            raise ConfigError(f"data.path={self.path} is not a file. Give a text file, or null for made-up stories.")
        check_encoding(self.encoding, "data.encoding")

    def tasks(self) -> Iterator[Task]:
        rng = random.Random(0)
        if self.path:
            lines = decode(Path(self.path).read_bytes(), Path(self.path).name, self.encoding).splitlines()
            paragraphs = re.split(r"\n\s*\n", "\n".join(lines))
            texts = [re.split(r"(?<=[.!?])\s+", " ".join(paragraph.split())) for paragraph in paragraphs]
        else:
            texts = [_story(rng) for _ in range(self.problems + self.examples)]
        # One task a paragraph, since a later one's prompt would hold an earlier one's answer.
        for sentences in rng.sample(texts, len(texts)):
            if len(sentences) > 1:
                yield self._task(sentences, rng.randrange(1, len(sentences)), rng)

    def _task(self, sentences: list[str], place: int, rng: random.Random) -> Task:
        before, answer = " ".join(sentences[max(0, place - self.context) : place]), sentences[place]
        if place + 1 < len(sentences) and rng.random() < self.middle_share:
            prompt = f"Write the sentence that is missing.\n{before} […] {sentences[place + 1]}"
            return row(prompt, answer, answer, "middle", following=answer)
        following = " ".join(sentences[place : place + _FOLLOWING])
        return row(f"Write the next sentence.\n{before}", answer, answer, "next", following=following)


def _story(rng: random.Random) -> list[str]:
    name, city, thing, job = rng.choice(NAMES), rng.choice(CITIES), rng.choice(THINGS), rng.choice(JOBS)
    return [
        f"{name}, a {job}, wanted one {thing} and set off for {city}.",
        f"{name} arrived in {city}.",
        f"There {name} bought the {thing}.",
        f"Then {name} went home.",
    ]
