"""What comparing text in any script needs."""

import re
import unicodedata
from typing import Literal

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, Japanese and Chinese, for a character class. They put no spaces between words."""
_PIECE = re.compile(r".{1,500}(?=\s|\Z)|.{500}", re.DOTALL)


def normal_form(form: Literal["NFC", "NFKD"], text: str) -> str:
    """Normalise Unicode text piece by piece, since sorting a flood of accents takes quadratic time."""
    if text.isascii():
        return text
    return "".join(unicodedata.normalize(form, piece) for piece in _PIECE.findall(text))
