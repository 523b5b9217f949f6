"""Bytes to text. Legacy encodings cannot be told apart by their bytes, so none is ever guessed."""

import json

from components.errors import ConfigError, DataError

_FIX = (
    "Save the file as UTF-8, or name its encoding with data.encoding: cp1252 for Windows in Western Europe and the "
    "Americas, and elsewhere cp1250, cp1251, cp1254, gbk, big5, shift_jis, mac_roman or another of Python's."
)


def check_encoding(encoding: str | None, key: str) -> None:
    try:
        "".encode(encoding or "utf-8")  # Unlike a look-up, this also refuses codecs such as base64.
    except (LookupError, ValueError):
        raise ConfigError(f"{key}={encoding} is unknown. Use a name such as utf-8, cp1251, gbk or shift_jis.") from None


def decode(content: bytes, name: str, encoding: str | None) -> str:
    """Unicode text is read as such. `encoding` is for the other files, since one setting serves several."""
    codec: str = json.detect_encoding(content)  # UTF-8, UTF-16 or UTF-32, by the byte-order mark or the zero bytes.
    if encoding and codec == "utf-8" and not _is_utf8_beyond_ascii(content):
        codec = encoding
    try:
        text = content.decode(codec)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(codec, errors="replace").count("\n") + 1
        raise DataError(f"{name}, line {line}: this is not {codec.upper()} text. {_FIX}") from None
    # Old tools end a file with Ctrl-Z, and a crash can pad it with zeros.
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{name}, line {line}: this holds a NUL byte, which text does not. Remove it. {_FIX}")
    return text


def _is_utf8_beyond_ascii(content: bytes) -> bool:
    return not content.isascii() and content.decode(errors="ignore").encode() == content
