"""Arithmetic on a parsed expression. Nothing is executed, and no step can take long."""

import ast
import math
import operator
import re
from collections.abc import Callable
from decimal import Context
from fractions import Fraction
from typing import Any

from components.tools.base import ToolError

MOST_CHARACTERS = 500
MOST_DIGITS = 1000

Number = Fraction | float

_TOO_LARGE = 10**MOST_DIGITS
_MOST_FACTORS = 5000
_SPELLINGS = str.maketrans({"^": "**", "×": "*", "·": "*", "÷": "/", "−": "-", "\n": " "})
_LEADING_ZEROS = re.compile(r"(?<![\w.])0+(?=\d)")
_NO_ARITHMETIC = re.compile(r"[\\#\0]|\d\.?(?:and|else|for|i[fns]|not|or)")
"""The parser would print a warning at these, or skip what follows."""


def calculator(expression: str) -> str:
    """Computes an expression of numbers, + - * / // % ^, brackets and functions such as sqrt."""
    if len(expression) > MOST_CHARACTERS:
        raise ToolError(f"the expression has more than {MOST_CHARACTERS} characters.")
    try:
        text = _LEADING_ZEROS.sub("", expression.translate(_SPELLINGS)).strip(" \t\r=")
        if _NO_ARITHMETIC.search(text):
            raise SyntaxError
        return _written(_value(ast.parse(text, mode="eval").body))
    except (SyntaxError, RecursionError, MemoryError):
        raise ToolError("that is not an expression.") from None
    except ZeroDivisionError:
        raise ToolError("division by zero.") from None
    except OverflowError:
        raise ToolError("a number is too large.") from None
    except (ValueError, TypeError):
        raise ToolError("that has no value among the real numbers.") from None


def _value(node: ast.expr) -> Number:
    match node:
        case ast.Constant(int() | float() as number) if not isinstance(number, bool):
            value = Fraction(repr(number)) if number < math.inf else math.inf  # So that 0.1 + 0.2 is 0.3.
        case ast.Name(name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_value(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            value = _OPERATORS[type(sign)](_value(left), _value(right))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            value = _FUNCTIONS[name](*(_plain(_value(argument)) for argument in arguments))
        case _:
            raise ToolError(f"it takes only numbers, + - * / // % ^ and {', '.join([*_CONSTANTS, *_FUNCTIONS])}.")
    return _bounded(value)


def _bounded(value: Number | int) -> Number:
    if isinstance(value, float):
        if not math.isfinite(value):
            raise OverflowError
        return value
    if max(abs(value.numerator), value.denominator) >= _TOO_LARGE:
        raise OverflowError
    return Fraction(value)


def _plain(value: Number) -> Number | int:
    return int(value) if value == int(value) else value


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        digits = math.log10(max(abs(base.numerator), base.denominator))
        if not digits or abs(exponent) < MOST_DIGITS / digits:
            return base ** int(exponent)
    return math.pow(base, exponent)


def _of_small_numbers(function: Callable[..., Any], start: int = 0) -> Callable[..., Any]:
    """Wrap a function whose time grows with its arguments from index `start` on, so that it refuses large ones."""

    def guarded(*numbers: Any) -> Any:
        if any(abs(number) > _MOST_FACTORS for number in numbers[start:]):
            raise OverflowError
        return function(*numbers)

    return guarded


def _written(value: Number) -> str:
    """Format an integer in full, and any other number to 15 digits."""
    if isinstance(value, Fraction) and value.denominator == 1:
        return str(value.numerator)
    digits = Context(prec=15)
    rounded = digits.divide(*value.as_integer_ratio()).normalize(digits)
    return format(rounded, "f" if -15 < rounded.adjusted() < 15 else "e")


_CONSTANTS: dict[str, Any] = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_FROM_MATH = ("sqrt", "exp", "log", "log10", "log2", "sin", "cos", "tan", "floor", "ceil", "gcd")
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _FROM_MATH},
    **{"abs": abs, "min": min, "max": max, "round": _of_small_numbers(round, start=1)},
    **{name: _of_small_numbers(getattr(math, name)) for name in ("factorial", "comb")},
}
