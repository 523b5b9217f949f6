"""Compressed files, unpacked only as far as real data goes."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from typing import Any

from components.errors import DataError

ALWAYS_UNPACKED = 256 << 20
"""So many bytes are always unpacked. Beyond them, a file may grow by `MOST_GROWTH` times."""
MOST_GROWTH = 100
_OPENERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh[1-9]": bz2.open, rb"\xfd7zXZ": lzma.open}


def unpacked(content: bytes, name: str) -> bytes:
    """Decompress the content, or return it as it is if it is not compressed."""
    opener = next((opener for magic, opener in _OPENERS.items() if re.match(magic, content)), None)
    if opener is None:
        return content
    result = io.BytesIO()
    try:
        with opener(io.BytesIO(content)) as file:
            while piece := file.read(1 << 20):
                result.write(piece)
                check_growth(len(content), result.tell(), name)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{name} cannot be unpacked ({error}). Copy or download it again.") from None
    return result.getvalue()


def check_growth(packed_size: int, size: int, name: str) -> None:
    if size > max(ALWAYS_UNPACKED, MOST_GROWTH * packed_size):
        raise DataError(
            f"{name} unpacks to more than {ALWAYS_UNPACKED >> 20} MB and {MOST_GROWTH} times its size. "
            "If that is right, save it without compression, as JSONL or CSV."
        )
