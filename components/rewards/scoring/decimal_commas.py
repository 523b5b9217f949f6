"""Where the data writes numbers with a decimal comma, a response may do so too."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from components.rewards.base import Reward
from components.types import Episode, Score

_COMMA = r"(?:,|\{,\})"
_NUMBER = re.compile(
    rf"(?<![\d.,])(?:[1-9]\d{{0,2}}(?:\.\d{{3}}){{1,9}}(?:{_COMMA}\d{{1,30}})?|\d{{1,30}}{_COMMA}\d{{1,30}})(?![.,]?\d)"
)


def with_either_mark(reward: Reward, episodes: Sequence[Episode], first_scores: Iterable[Score]) -> list[Score]:
    """The scores, once a verifier has read such a task's wrong responses again with `1.234,5` as `1234.5`."""
    scores = list(first_scores)
    if not reward.verifies or len(scores) != len(episodes):
        return scores
    again = {
        index: replace(episode, response=rewritten)
        for index, (episode, score) in enumerate(zip(episodes, scores, strict=True))
        if episode.task.has_decimal_comma and score.correct is False
        if (rewritten := _NUMBER.sub(_with_point, episode.response)) != episode.response
    }
    for index, score in zip(again, reward.score(list(again.values())) if again else (), strict=True):
        if score.correct:
            scores[index] = score
    return scores


def _with_point(number: re.Match[str]) -> str:
    return re.sub(_COMMA, ".", number[0].replace(".", ""))
