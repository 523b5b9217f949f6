"""rStar2-Agent's resample-on-correct (Shang et al. 2025)."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from components.filters.base import Filter
from components.types import Episode, Group
from components.utils.bounds import Portion
from components.utils.seeds import derive_seed

_FEWEST = 2


@dataclass(frozen=True)
class ResampleOnCorrect(Filter):
    """Keeps a `share` of each group, preferring the cleanest of its correct episodes. Groups of equal rewards are
    dropped.

    The ratio of right to wrong stays, but two of each are kept if there are that many. Wrong ones are chosen at random,
    and right ones by the lowest e + f. e is the fraction of tool calls that failed, or 1/2 without any. f = min(1,
    (marked answers - 1) / turns), or 1 without any.
    """

    share: Portion = 0.5

    min_samples = 2

    def keep(self, groups: Sequence[Group], seed: int) -> list[Group]:
        return [
            self._reduced(group, seed) for group in groups if len({each.score.raw_reward for each in group.scored}) > 1
        ]

    def _reduced(self, group: Group, seed: int) -> Group:
        shuffled = sorted(group.scored, key=lambda episode: derive_seed(seed, episode.seed))
        right = sorted((each for each in shuffled if each.score.succeeded), key=flaws)
        wrong = [each for each in shuffled if not each.score.succeeded]
        size = max(_FEWEST, math.ceil(self.share * len(shuffled)))
        fewest_right, fewest_wrong = (min(_FEWEST, len(kind), size // 2) for kind in (right, wrong))
        wrongs = min(max(round(size * len(wrong) / len(shuffled)), fewest_wrong), size - fewest_right)
        return replace(group, episodes=[*right[: size - wrongs], *wrong[:wrongs]])


def flaws(episode: Episode) -> float:
    """The penalty e + f of `ResampleOnCorrect`, for failed tool calls and for a wrong number of answers."""
    replies = [each.action for each in episode.exchanges] or [episode.response]
    calls, failed = (sum(getattr(each, name) for each in episode.exchanges) for name in ("calls", "failed_calls"))
    text = "\n".join(replies)
    opened = text.count("<answer>")
    answers = opened * ("</answer>" in text) if opened else len(re.findall(r"\\boxed\s*\{", text))
    return (failed / calls if calls else 0.5) + (min(1, (answers - 1) / len(replies)) if answers else 1)
