"""A reward for the shape of a response, whatever it says."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from components.errors import ConfigError, did_you_mean
from components.rewards.answers.markers import boxes
from components.rewards.base import Reward
from components.types import Episode, Score
from components.utils.thinking import whole_response, with_think_tags, without_thinking

Preset = Literal["boxed", "hashes", "think", "think_answer"]


def _has_one_box(response: str) -> bool:
    found = boxes(without_thinking(response))
    return len(found) == 1 and found[0].content is not None


def _ends_with_hashes(response: str) -> bool:
    said = without_thinking(response).strip()
    return said.count("####") == 1 and bool(re.match(r"#### ?[^\s#]", said.rpartition("\n")[2]))


def _after_block(text: str, tag: str) -> str | None:
    """What follows the text's one such block, which must come first and hold something."""
    opening, closing = f"<{tag}>", f"</{tag}>"
    if text.count(opening) != 1 or text.count(closing) != 1 or not text.lstrip().startswith(opening):
        return None
    inside, _, after = text.lstrip().removeprefix(opening).partition(closing)
    return after.strip() if inside.strip() else None


def _thinks_first(response: str) -> bool:
    return bool(_after_block(with_think_tags(response), "think"))


def thinks_then_answers(response: str) -> bool:
    return _after_block(_after_block(with_think_tags(response), "think") or "", "answer") == ""


_PRESETS: dict[str, Callable[[str], bool]] = {
    "boxed": _has_one_box,
    "hashes": _ends_with_hashes,
    "think": _thinks_first,
    "think_answer": thinks_then_answers,
}


class FormatReward(Reward):
    """1 when the response has the preset's shape, else 0. A `pattern` takes the preset's place.

    The pattern is searched for in the whole response, thinking included, and `.` also matches a line break.
    """

    def __init__(self, preset: Preset = "boxed", pattern: str | None = None) -> None:
        if preset not in _PRESETS:
            raise ConfigError(f"The format reward has no preset {preset!r}. {did_you_mean(preset, _PRESETS)}")
        if pattern == "":
            raise ConfigError("An empty pattern matches every response. Write one, or set it to null for the preset.")
        try:
            self._fits = _PRESETS[preset] if pattern is None else re.compile(pattern, re.DOTALL).search
        except re.error as error:
            raise ConfigError(
                f"The format pattern {pattern} is not a regular expression: {error}. "
                "Put a backslash before each bracket or backslash that stands for itself."
            ) from error

    def score(self, episodes: Sequence[Episode]) -> list[Score]:
        return [Score(float(bool(self._fits(whole_response(episode))))) for episode in episodes]
