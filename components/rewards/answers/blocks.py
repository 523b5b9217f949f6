"""Fenced and tagged parts of a response."""

import re

_BLOCK = re.compile(
    r"```[ \t]*+([\w+#-]*+)[ \t]*+\r?\n(.*?)(?:^[ \t]*```|```(?=[ \t]*(?:</|\r?$))|\Z)", re.DOTALL | re.MULTILINE
)


def last_fenced(text: str, languages: tuple[str, ...]) -> str | None:
    """The last code block that is in one of these languages, or else the last in none. An open one runs to the end."""
    blocks = [(language.lower(), code) for language, code in _BLOCK.findall(text)]
    named = [code for language, code in blocks if language in languages]
    return next(reversed(named or [code for language, code in blocks if not language]), None)


def tagged(text: str, tag: str) -> list[str]:
    """What stands in each closed `<tag>`."""
    pieces = (piece.partition(f"</{tag}>") for piece in text.split(f"<{tag}>")[1:])
    return [inside for inside, closed, _ in pieces if closed]
