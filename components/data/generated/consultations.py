"""Made-up consultations with a repair shop, in which the customer knows more than they say at first."""

import random
from dataclasses import dataclass

from components.data.generated.base import Drawn, row
from components.data.generated.words import CITIES, NAMES
from components.types import Task
from components.utils.bounds import Count

_CASES = (
    ("My car does not start.", "The lights are dim, and it only clicks.", "a flat battery", "Charge the battery."),
    ("My car does not start.", "The engine turns, and the gauge is at zero.", "an empty tank", "Fill the tank."),
    ("My lamp stays dark.", "Other things on the same socket work.", "a dead bulb", "Change the bulb."),
    ("My lamp stays dark.", "Nothing in that room has power.", "a blown fuse", "Change the fuse."),
    ("My bicycle is slow.", "The back tyre is soft every morning.", "a puncture", "Patch the tube."),
    ("My bicycle is slow.", "The wheel squeaks once in each turn.", "a rubbing brake", "Adjust the brake."),
)


@dataclass
class Consultations(Drawn):
    """The prompt is a complaint. The column `profile` has what the customer can tell, and `advice` the remedy."""

    examples: Count = 0
    name = "consultations"

    def make(self, rng: random.Random) -> Task:
        complaint, facts, diagnosis, advice = rng.choice(_CASES)
        prompt = (
            f"I am {rng.choice(NAMES)} from {rng.choice(CITIES)}. {complaint} It began {rng.randint(2, 30)} days ago."
        )
        solution = f"<answer>Diagnosis: {diagnosis} Recommendation: {advice}</answer>"
        return row(prompt, diagnosis, solution, complaint, profile=f"{complaint} {facts}", advice=advice)
