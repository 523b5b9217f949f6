"""Plain numbers, read whole and exactly."""

import re
from dataclasses import dataclass
from fractions import Fraction

from components.rewards.answers.notation import LONGEST_ANSWER
from components.rewards.answers.units import SCALES, is_label, known_unit

_INTEGER = r"(?:[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+)(?!\d)|\d++)"
_DECIMAL = rf"(?:{_INTEGER}(?:\.\d++)?|\.\d++)"
_NUMBER = re.compile(
    rf"""(?x)(?P<sign>[-+]?)[ ]?
    (?: (?:(?P<whole>\d++)[ ]?)?
        (?: \\frac[ ]?(?P<braced>(?:\{{[ ]?-?[\d.,]++[ ]?\}}|\d)[ ]?(?:\{{[ ]?-?[\d.,]++[ ]?\}}|\d))
          | (?P<slashed>[\d.,]++[ ]?/[ ]?-?\d++(?:[.,]\d++)*) )
      | (?P<decimal>{_DECIMAL.replace(" ", "[ ]")})
        (?:(?:[eE]|[ ]?(?:\\times|\\cdot|\*)[ ]?10\^)(?P<exponent>[-+]?\d{{1,3}}+|\{{[-+]?\d{{1,3}}\}}))? )
    (?:[ ](?P<scale>{"|".join(SCALES)})\b)?
    (?P<percent>[ ]?%)?
    (?P<rest>.*)""",
    re.ASCII,
)
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate([*_SMALL.split(), "seventeen", "eighteen", "nineteen"])}
_WORDS |= {
    f"{tens}{joint}{ones}" if value else tens: 20 + 10 * index + value
    for index, tens in enumerate(_TENS.split())
    for value, ones in enumerate(_SMALL.split()[:10])
    for joint in "- "
}
_FLOAT_DIGITS = 15


@dataclass(frozen=True, slots=True)
class Number:
    value: Fraction
    """The number as it is written: 50 for `50%`."""
    percent: bool = False
    unit: str | None = None
    """The unit after it, if that is a known unit of measure."""
    is_fraction: bool = False
    is_float: bool = False
    """Whether it is written with all the digits of a float, as a spreadsheet saves a third."""

    def equals(self, other: "Number") -> bool:
        """Exact equality. Only one side needs a unit, and `50%` is both `50` and `0.5`.

        Below 1 a number reads as a share, so `0.5%` is not `0.5`.
        """
        if self.unit and other.unit and self.unit != other.unit:
            return False
        if self.percent != other.percent:
            share, plain = (self, other) if self.percent else (other, self)
            return plain.value == share.value / 100 or (plain.value == share.value and abs(share.value) >= 1)
        if self.is_float or other.is_float:
            return abs(self.value - other.value) * 10 ** (_FLOAT_DIGITS - 1) <= abs(self.value)
        return self.value == other.value


def parse_number(text: str) -> Number | None:
    """The number that the whole of a tidied text stands for, such as `-1,250.50 dollars` or `1 1/2`, or None."""
    if text.isascii() and text.isdigit() and len(text) <= LONGEST_ANSWER:
        return Number(Fraction(int(text)))
    if text.lower() in _WORDS:
        return Number(Fraction(_WORDS[text.lower()]))
    match = _NUMBER.fullmatch(text) if len(text) <= LONGEST_ANSWER else None
    if match is None or not _is_suffix(match["rest"]):
        return None
    value = _fraction(match) if match["decimal"] is None else _decimal(match["decimal"])
    if value is None:
        return None
    if match["exponent"]:
        value *= Fraction(10) ** int(match["exponent"].strip("{}"))
    value *= SCALES.get(match["scale"], 1) * (-1 if match["sign"] == "-" else 1)
    digits = (match["decimal"] or "").lstrip("0.")
    return Number(
        value,
        percent=bool(match["percent"]),
        unit=known_unit(match["rest"].split()[0]) if match["rest"].strip() else None,
        is_fraction=match["decimal"] is None,
        is_float=abs(value) < 10**6 and value.denominator > 1 and len(digits.replace(".", "")) >= _FLOAT_DIGITS,
    )


def _is_suffix(rest: str) -> bool:
    if rest in ("", "st", "nd", "rd", "th"):
        return True
    if rest[0] in " °":
        return is_label(rest)
    if rest[0] in "-/":  # 5-day, 5/hour
        return len(rest) > 3 and is_label(rest[1:])
    # Glued to a number, `cm` is a unit, but `m` may be a variable.
    return len(rest.split()[0].split("^")[0]) > 1 and known_unit(rest.split()[0]) is not None and is_label(rest)


def _decimal(text: str) -> Fraction | None:
    if not re.fullmatch(rf"-?{_DECIMAL}", text):
        return None
    return Fraction(text.replace(",", "").replace(" ", ""))


def _fraction(match: re.Match[str]) -> Fraction | None:
    terms = re.findall(r"\{[^}]*\}|\d", match["braced"]) if match["braced"] else match["slashed"].split("/")
    numerator, denominator = (_decimal(term.strip("{} ")) for term in terms)
    if numerator is None or not denominator:
        return None
    if match["whole"] is None:
        return numerator / denominator
    return int(match["whole"]) + numerator / denominator if 0 < numerator < denominator else None
