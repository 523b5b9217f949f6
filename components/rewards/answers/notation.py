"""One spelling for the many ways in which people and models type the same mathematics.

Every pattern in this package either starts at a literal or repeats a bounded number of times, so that reading takes
linear time on any text.
"""

import re
import unicodedata

LONGEST_ANSWER = 1000
"""The most characters that are read as an answer."""

FUNCTIONS = r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|sqrt|pi"

_TEXT_COMMAND = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:bf|rm))\{([^{}]*)\}")
_CHARACTERS = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width forms
    | dict.fromkeys("−–‒‑‐", "-")
    | dict.fromkeys("\t\r\u00a0\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\ufeff`", "")
    | dict.fromkeys("€£¥₹₩", "$")
    | dict.fromkeys("×·⋅∙", r" \times ")
    | {"÷": r" \div ", "π": r"\pi ", "∞": r"\infty ", "±": r"\pm ", "θ": r"\theta ", "∪": r" \cup "}
    | {"≤": r" \le ", "≥": r" \ge ", "≠": r" \ne ", "≈": r" \approx ", "⁄": "/", "∕": "/"}
    | {"—": ", ", "。": ". ", "’": "'", "“": '"', "”": '"', "º": "°", "¢": " cents"}
)
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>\n]{0,200}>>", ""),  # calculator notes
        (r"(?:(?<=[\d)])|(?<=\b[a-z]))\*\*(?=-?[\d(])", "^"),
        (r"\*\*+|__+", ""),
        (r"(?<![\w*)}])([*_])(?=[^\s*_])([^*_\n]{1,80})(?<=\S)\1(?![\w({])", r"\2"),  # italics
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\(?:left|right)\.", ""),
        (
            r"\\frac\{\\(?:text|mathrm)\{ ?(\w{1,20})\}\}\{\\(?:text|mathrm)\{ ?(\w{1,20})\}(?:\^2)?\}",
            r" \1/\2",
        ),  # units
        (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle)(?![a-zA-Z])|\\! ?", ""),
        (r"\{,\}", ","),
        (r"(?<!\\)\\(?:[,;: ]|q?quad\b)|(?<=\w)~", " "),
        (r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox)\{([^{}]{0,200})\}", r" \1"),
        (r"\^ ?(?:\\circ|\{\\circ\})|\\degree", "°"),
        (r"\\%", "%"),
        (r"(?<=\d)\${1,4}(?=\d)", " "),  # or $3$$4$ would read as 34
        (r"(?:\bUS)?\\?\$|(?<!\\)\\[][()]", ""),  # currency signs and the delimiters of formulas
        (r"√ ?(\d{1,20}(?:\.\d{1,20})?|[a-z]|\([^()\n]{1,80}\))", r"\\sqrt{\1}"),
        (r" {2,}", " "),
        (r"(?i)(?<=\d) and a half\b", " 1/2"),
        (r"(?i)\b(?:negative|minus) (?=\d)", "-"),
        (r"(?<=\d) ?per ?cent\b", "%"),
    ]
]


def tidy(text: str) -> str:
    """The text without markdown, currency signs and LaTeX decoration, and with LaTeX for Unicode symbols."""
    text = text.translate(_CHARACTERS)
    text = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda run: f"^{{{run[0].translate(_SUPERSCRIPTS)}}}", text)
    text = re.sub(r"(\d?)([¼-¾⅐-⅞])", _spell_fraction, text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return trim_lines(text)


def _spell_fraction(match: re.Match[str]) -> str:
    fraction = unicodedata.normalize("NFKC", match[2]).replace("⁄", "/")
    return f"{match[1]} {fraction}" if match[1] else fraction


def trim_lines(text: str) -> str:
    """The text without blank lines, and with single spaces."""
    return "\n".join(" ".join(words) for line in text.split("\n") if (words := line.split()))


def fold(text: str, *, ignore_case: bool = True) -> str:
    """A form that is equal for equal words, whatever their quotes, emphasis, spacing and closing full stop."""
    text = " ".join(text.split())
    bare = text.lstrip("*`\"'“‘ ").rstrip("*`\"'”’ .!") or text
    if re.fullmatch(r"\(?[A-Za-z]\)", bare):
        bare = bare.strip("()")
    return bare.casefold() if ignore_case else bare


def without_text_commands(text: str) -> str:
    r"""`\text{Paris}` and `\mathbf{Paris}` are both `Paris`."""
    return _TEXT_COMMAND.sub(r"\1", text)
