"""Bytes to text, in the encodings that editors and spreadsheets save."""

import codecs
import re

from components.errors import ConfigError, DataError

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_FIX = "Save the file as UTF-8, or name its encoding, as in data.encoding=cp1251."


def check_encoding(encoding: str | None, key: str) -> None:
    try:
        "".encode(encoding or "utf-8")  # Unlike a look-up, this also refuses codecs such as base64.
    except (LookupError, ValueError):
        raise ConfigError(f"{key}={encoding} is unknown. Use a name such as utf-8, cp1251, gbk or shift_jis.") from None


def decode(content: bytes, name: str, encoding: str | None, notes: list[str]) -> str:
    declared = next((codec for mark, codec in _MARKS if content.startswith(mark)), encoding)
    codec = declared or _unmarked_utf16(content) or "utf-8"
    try:
        text = content.decode(codec)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(codec, errors="replace").count("\n") + 1
        western = _as_windows_1252(content) if codec == "utf-8" and not declared else None
        if western is None:
            raise DataError(f"{name}, line {line}: this is not {codec.upper()} text. {_FIX}") from None
        sample = re.search(r"\S{0,20}[^\x00-\x7f]\S{0,20}", western)
        notes.append(
            f"{name} is not UTF-8 and was read as Windows-1252. "
            f"If {sample[0] if sample else ''!r} (line {line}) looks wrong, set data.encoding."
        )
        text = western
    # Old tools end a file with Ctrl-Z, and a crash can pad it with zeros.
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"{name}, line {line}: this holds a NUL byte, which text does not. Remove it. {_FIX}")
    return text


def _unmarked_utf16(content: bytes) -> str | None:
    start = content[:200]
    if start[1::2].count(0) > len(start) // 4:
        return "utf-16-le"
    if start[::2].count(0) > len(start) // 4:
        return "utf-16-be"
    return None


def _as_windows_1252(content: bytes) -> str | None:
    """None where that guess would garble the text. Nearly any bytes decode, so success alone proves nothing."""
    another_script = re.search(rb"[\xc0-\xff]{4}|[\x80-\xff]{6}", content)
    lenient = content.decode(errors="replace")
    valid_utf8 = len(re.findall(r"[^\x00-\x7f\ufffd]", lenient))
    # A pair such as `ß“` is valid UTF-8 by chance, but rarely.
    if another_script or 10 * valid_utf8 > lenient.count("\ufffd"):
        return None
    try:
        return content.decode("cp1252")
    except UnicodeDecodeError:
        return None
