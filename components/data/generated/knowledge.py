"""Made-up people, of whom no model has heard: a corpus about them, and questions that only it can answer."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

from components.data.corpus import Passage
from components.data.generated.base import Generated, row
from components.data.generated.words import CITIES, JOBS, NAMES
from components.types import Task
from components.utils.seeds import derive_seed

_STEMS = ("Ash", "Birch", "Cold", "Fair", "Glen", "Hart", "Moss", "Stone")
_ENDINGS = ("brook", "by", "field", "ford", "wick")


@dataclass(frozen=True)
class Person:
    name: str
    job: str
    city: str
    friend: str


def people() -> list[Person]:
    rng = random.Random(derive_seed("generated", "knowledge"))
    names = [f"{first} {stem}{ending}" for first, stem, ending in itertools.product(NAMES, _STEMS, _ENDINGS)]
    rng.shuffle(names)
    return [Person(name, rng.choice(JOBS), rng.choice(CITIES), names[place - 1]) for place, name in enumerate(names)]


def corpus() -> list[Passage]:
    return [
        Passage(each.name, f"{each.name} is a {each.job} in {each.city} and a friend of {each.friend}.")
        for each in people()
    ]


class Knowledge(Generated):
    """One question about each person, so that training gives no held-out answer away. A quarter take two searches."""

    name = "knowledge"

    def tasks(self) -> Iterator[Task]:
        everyone = people()
        by_name = {person.name: person for person in everyone}
        for place, person in enumerate(everyone):
            if place % 4 == 3:
                question, answer = f"What is the job of the friend of {person.name}?", by_name[person.friend].job
            elif place % 4 == 1:
                question, answer = f"What is the job of {person.name}?", person.job
            else:
                question, answer = f"Where does {person.name} live?", person.city
            yield row(question, answer, f"<answer>{answer}</answer>", "two_hops" if place % 4 == 3 else "one_hop")
