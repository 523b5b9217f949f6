"""DIVER's diversity bonus, as the authors' code mixes its two measures (Hu et al. 2025)."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from components.rollouts.base import StepPlan
from components.shapers.base import Shaper, rewarded
from components.types import Group
from components.utils.bounds import NonNegative, PositiveInt, Share
from components.utils.optional import require

_FORMULA = re.compile(r"\\\[(.+?)\\\]|\\\((.+?)\\\)|\$\$(.+?)\$\$|\$(.+?)\$", re.DOTALL)


@dataclass(frozen=True)
class DiversityBonus(Shaper):
    """Before the step `until`, a correct response gets R += weight (min(TD, text_cap) + min(ED, formula_cap)).

    TD is 1 minus its mean symmetric BLEU with the group's other responses, and ED is the fraction of its formulas that
    none of them has.
    """

    weight: NonNegative = 0.1
    text_cap: Share = 0.91
    formula_cap: Share = 0.42
    characters: PositiveInt = 1000
    until: PositiveInt = 100

    def __post_init__(self) -> None:
        require("sacrebleu", "'rlbaton[diversity]'", "The diversity bonus")

    def shape(self, groups: Sequence[Group], plan: StepPlan) -> Sequence[float]:
        rewards = []
        for group in groups:
            texts = [episode.response[: self.characters] for episode in group.scored]
            for place, (episode, reward) in enumerate(rewarded([group])):
                others = texts[:place] + texts[place + 1 :]
                earns = episode.score.solved and others and plan.step < self.until
                rewards.append(reward + self.weight * self._diversity(texts[place], others) if earns else reward)
        return rewards

    def _diversity(self, text: str, others: Sequence[str]) -> float:
        unlike = 1 - fmean((_bleu(text, other) + _bleu(other, text)) / 2 for other in others)
        own = _formulas(text)
        unique = len(own.difference(*map(_formulas, others))) / len(own) if own else 0.0
        return min(max(unlike, 0.0), self.text_cap) + min(unique, self.formula_cap)


def _formulas(text: str) -> set[str]:
    return {"".join(found).strip() for found in _FORMULA.findall(text)}


@functools.lru_cache(maxsize=4096)
def _bleu(text: str, reference: str) -> float:
    from sacrebleu import sentence_bleu

    return round(float(sentence_bleu(text, [reference]).score) / 100, 12)
