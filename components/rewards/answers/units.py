"""The words that may follow a number."""

import re

SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_SPELLINGS = [
    "mm millimeter millimetre",
    "cm centimeter centimetre",
    "m meter metre",
    "km kilometer kilometre",
    "inch inches",
    "ft foot feet",
    "yd yard",
    "mi mile",
    "mg milligram",
    "g gram",
    "kg kilogram kilo",
    "oz ounce",
    "lb pound",
    "ml milliliter millilitre",
    "l liter litre",
    "gal gallon",
    "s sec second",
    "min minute",
    "h hr hour",
    "day",
    "week",
    "month",
    "year yr",
    "usd dollar",
    "eur euro",
    "cent",
    "degree ° °c °f",
    "rad radian",
    "mph",
    "kph",
    "am a.m",
    "pm p.m",
]
_UNITS = {spelling: line.split()[0] for line in _SPELLINGS for spelling in line.split()}

CHANGES_VALUE = re.compile(
    r"(?i)\b(?:or|and|to|not|plus|minus|times\s\w+|divided|over|squared|cubed|factorial|point|root|power|pi|sqrt|log"
    r"|sin|cos|tan|ish|maybe|perhaps|possibly|least|most|half|halves|(?:third|quarter|fourth|fifth|tenth)s?(?! \w)"
    rf"|(?:{'|'.join(SCALES)})(?:th)?s?)\b(?<!quarters)"
)
"""Words after which the number before them is no longer the whole answer."""


def known_unit(word: str) -> str | None:
    """The short name of a unit of measure. `km/h` and `cm^2` count as `km` and `cm`."""
    word = re.split(r"[/^]", word.lower().rstrip(".,;:"), maxsplit=1)[0]
    return _UNITS.get(word) or (_UNITS.get(word.removesuffix("s")) if len(word) > 2 else None)


def is_label(words: str) -> bool:
    """Whether these words only say what was counted, as `apples` and `km per hour` do, and `x` or `or so` do not."""
    parts = re.sub(r" ?\^\{?[23]\}?", "", words).replace("(", "").replace(")", "").split()
    if not parts or len(parts) > 6 or CHANGES_VALUE.search(words):
        return False
    if len(parts[0]) == 1 and not known_unit(parts[0]) and parts[0] != "a":
        return False
    if len(parts[0]) == 2 and len(parts) == 1 and not known_unit(parts[0]):
        return parts[0] in ("in", "sq")  # any other pair of letters is a product of variables
    return parts != ["a"] and all(re.fullmatch(r"°[CF]?|[^\W\d_]+(?:[-/'.][^\W\d_]+)*[.,]?", part) for part in parts)
