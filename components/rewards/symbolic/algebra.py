"""math-verify, without `eval` and without its roundings. Importing this changes SymPy: only the worker may."""

import re
from fractions import Fraction
from typing import Any, NoReturn

import sympy
import sympy.physics.units  # `simplify` needs it, and it parses its own names, so it loads before the change below
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from latex2sympy2_extended.math_normalization import NormalizationConfig
from math_verify import verify
from sympy.core.relational import Relational
from sympy.parsing import sympy_parser

from components.rewards.answers.notation import FUNCTIONS

# Stripping units or boxes would drop a part of the answer. Both were dealt with before it came here.
_NORMALISATION = NormalizationConfig(
    basic_latex=True, units=False, malformed_operators=True, nits=False, boxed="none", equations=False
)
_CONVERSION = ConversionConfig(lowercase_symbols=False)
_DIGITS = 30


def _parse_numeral(text: str, *_: Any, **__: Any) -> sympy.Rational:
    return sympy.Rational(*Fraction(text).as_integer_ratio())


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise ValueError("text is never evaluated as Python")


# SymPy hands any string that reaches it to `eval`, through these two. The LaTeX parser needs that only for numerals,
# and reading those as fractions also keeps math-verify from rounding to six places, where 1e-7 equals 0.
sympy_parser.parse_expr = _parse_numeral
sympy_parser.eval_expr = _refuse


def parse(formula: str) -> Any:
    """All of the formula, or an exception. `math_verify.parse` would fall back on a fragment, and on `eval`."""
    formula = re.sub(rf"(?<![\\a-zA-Z])(?!sqrt)({FUNCTIONS})(?![a-zA-Z])", r"\\\1", formula)
    formula = re.sub(r"\^ ?(-?\d+(?:\.\d+)?)", r"^{\1}", formula)
    formula = formula.replace("°", "").replace("%", r"\%").replace("<=", r"\le ").replace(">=", r"\ge ")
    return latex2sympy(formula, normalization_config=_NORMALISATION, conversion_config=_CONVERSION)


def are_equal(reference: Any, answer: Any) -> bool:
    if _differ_in_size(reference, answer):
        return False
    # math-verify takes any two relations that have no solutions for the same one.
    if isinstance(answer, Relational) and not answer.free_symbols and isinstance(reference, Relational):
        return bool(reference == answer)
    return bool(verify(reference, answer, allow_set_relation_comp=True, timeout_seconds=None, raise_on_error=True))


def _differ_in_size(reference: Any, answer: Any) -> bool:
    """math-verify's tolerance is absolute, so it cannot tell 2^-99 from 2^-100."""
    if not all(isinstance(side, sympy.Expr) and side.is_number for side in (reference, answer)):
        return False
    expected, given = (side.doit().evalf(_DIGITS) for side in (reference, answer))
    if not (expected.is_finite and given.is_finite):
        return False
    if expected == 0:
        return bool(given.is_comparable and given != 0)
    return bool(abs(expected - given) > abs(expected) * sympy.Rational(1, 10 ** (_DIGITS - 5)))
