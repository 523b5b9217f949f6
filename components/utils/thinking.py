"""Separating a model's thinking from the rest of its response."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from components.types import Episode

OPEN_THINK, CLOSE_THINK = "<think>", "</think>"
_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)


@dataclass(frozen=True)
class ThinkingMarkers:
    """What a model writes around its thinking."""

    opening: str
    closing: str
    answer_header: str = ""
    """What stands before the answer, with or without thinking, in a format that has channels."""


THINK_TAGS = ThinkingMarkers(OPEN_THINK, CLOSE_THINK)
COMMON_MARKERS = (
    ThinkingMarkers("[THINK]", "[/THINK]"),
    ThinkingMarkers("<|channel>thought", "<channel|>"),
    ThinkingMarkers("<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>"),
)
"""Mistral's, Gemma 4's and gpt-oss's, for text that comes without a chat template, such as a file of responses."""

_recognised = list(COMMON_MARKERS)


@contextmanager
def recognising(markers: ThinkingMarkers) -> Iterator[None]:
    """Within this block, every reward and environment in this process also recognises these thinking markers."""
    added = [] if markers in (THINK_TAGS, *_recognised) else [markers]
    _recognised.extend(added)
    try:
        yield
    finally:
        for each in added:
            _recognised.remove(each)


def with_think_tags(text: str) -> str:
    """The text with `<think>` and `</think>` in place of any other markers of thinking, and without answer headers."""
    for markers in _recognised:
        text = translated(text, markers)
    return text


def translated(text: str, markers: ThinkingMarkers) -> str:
    """The text with `<think>` and `</think>` in place of those markers."""
    if markers == THINK_TAGS:
        return text
    said, *blocks = text.split(markers.opening)
    pieces = [said.replace(markers.closing, CLOSE_THINK)]
    for block in blocks:
        thought, closing, after = block.partition(markers.closing)
        # Only its own marker ends a block, whatever tags the thought mentions.
        pieces += [OPEN_THINK, _TAG.sub("", thought), CLOSE_THINK if closing else "", after]
    joined = "".join(pieces)
    return joined.replace(markers.answer_header, "") if markers.answer_header else joined


LONGEST_OPENING = 48
"""How many of a prompt's last tokens hold any opening of a think block, even where each token is a byte."""


def thinking_opened_by(prompt: str) -> str:
    """Return the end of a prompt that opens a think block, such as `<think>` and a line break, or else "".

    A prompt that only mentions the marker opens none.
    """
    text = prompt.rstrip()
    opening = next((each.opening for each in (THINK_TAGS, *_recognised) if text.endswith(each.opening)), None)
    return prompt[len(text) - len(opening) :] if opening else ""


def opens_think(prompt: str) -> bool:
    """Whether a response to this prompt starts inside a think block."""
    return bool(thinking_opened_by(prompt))


def whole_response(episode: Episode) -> str:
    """The response, behind the opening of a think block that the task's prompt wrote for it, if any."""
    opening = thinking_opened_by(episode.task.prompt_text)
    return episode.response if episode.response.startswith(opening.rstrip()) else opening + episode.response


def without_thinking(response: str) -> str:
    """Return the text outside think blocks. An unclosed block runs to the end, and an unopened one from the start."""
    response = with_think_tags(response)
    said: list[str] = []
    thinking = False
    position = 0
    for tag in _TAG.finditer(response):
        closes = bool(tag[1])
        if not thinking and closes:
            said.clear()
        elif not thinking:
            said.append(response[position : tag.start()])
        thinking = not closes
        position = tag.end()
    if not thinking:
        said.append(response[position:])
    return "\n".join(said)
