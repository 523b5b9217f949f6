"""Keeping what a model thinks apart from what it says."""

import re

from components.types import Episode

OPEN_THINK = "<think>"
_TAG = re.compile(r"<(/?)think(?:ing)?>", re.IGNORECASE)


def opens_think(prompt: str) -> bool:
    """Whether a response to this prompt starts inside a think block. A prompt that only mentions the tag does not."""
    return prompt.rstrip().endswith(OPEN_THINK)


def whole_response(episode: Episode) -> str:
    """The response, behind the `<think>` that the task's prompt wrote for it, if any."""
    if opens_think(episode.task.prompt_text) and not episode.response.startswith(OPEN_THINK):
        return OPEN_THINK + episode.response
    return episode.response


def without_thinking(response: str) -> str:
    """What stands outside think blocks. An unclosed block runs to the end; an unopened one, from the start."""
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
