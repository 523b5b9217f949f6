"""Reading one choice out of a reply."""

import re

from components.utils.thinking import without_thinking

_MARKED = re.compile(r"\\boxed\{([^{}]{0,80})\}|<answer>([^<]{0,80})</answer>")


def chosen(reply: str, pattern: str) -> str | None:
    """Return the first match in the last marked answer or, without one, in all text outside the thinking."""
    said = without_thinking(reply)
    marked = ["".join(found) for found in _MARKED.findall(said)]
    found = re.search(pattern, marked[-1] if marked else said, re.IGNORECASE)
    return found[0].lower() if found else None


def chosen_number(reply: str, largest: int) -> int | None:
    """Return the number that the reply chooses, reading no more digits than `largest` has."""
    found = chosen(reply, rf"[0-9]{{1,{len(str(largest))}}}")
    return None if found is None else int(found)
