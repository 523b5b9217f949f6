"""Line breaks in text that was typed on a command line."""

import re

_ESCAPED = re.compile(r"\\n(?!(?:abla|e|eg|eq|ewline|ot|otin|u)\b)")


def with_line_breaks(text: str) -> str:
    """Reads a backslash and an n as a line break, unless they begin a command of LaTeX's."""
    return _ESCAPED.sub("\n", text)
