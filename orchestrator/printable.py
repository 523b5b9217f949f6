"""Text that is safe to show. A terminal obeys escape codes, and prompts, responses and labels may hold any."""

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0)]
_SPELLED_OUT = {code: f"\\x{code:02x}" for code in _CONTROLS if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """The text with each control character but the line break and the tab spelled out, as in `\\x1b`."""
    return text.replace("\r\n", "\n").translate(_SPELLED_OUT)
