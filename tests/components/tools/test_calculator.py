import time

import pytest

from components.tools.base import ToolError
from components.tools.calculator import calculator


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("412 * 57 =", "23484"),
        ("0.1 + 0.2 - 0.3", "0"),
        ("2 + 3 × 2^2 ÷ 8", "3.5"),
        ("-2**2 + 007 % 4 + 7 // 2", "2"),
        ("2/3", "0.666666666666667"),
        ("2^-2 + 1.05", "1.3"),
        ("2^70", "1180591620717411303424"),
        ("10^-20", "1e-20"),
        ("sqrt(10000) + comb(5, 2) + factorial(3) + gcd(12, 18)", "122"),
        ("round(pi, 2)", "3.14"),
    ],
)
def test_values(expression, value):
    assert calculator(expression) == value


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("1/0", "division by zero"),
        ("sqrt(-1)", "no value"),
        ("(-8)^0.5", "no value"),
        ("9^9^9^9", "too large"),
        ("10^999 * 10", "too large"),
        ("1e999", "too large"),
        ("factorial(10^9)", "too large"),
        ("comb(10^9, 10^8)", "too large"),
        ("round(1/3, 10^9)", "too large"),
        ("1^(10^999) / 0", "division by zero"),
        ("1+" * 300, "more than 500"),
        ("(" * 240 + "1" + ")" * 240, "not an expression"),
        ("1 # 2", "not an expression"),
        ("", "not an expression"),
        ("1,000 + 1", "only numbers"),
        ("'a' * 3", "only numbers"),
        ("print(1)", "only numbers"),
        ("pi.real", "only numbers"),
    ],
)
def test_anything_else_is_refused_at_once(expression, words):
    start = time.process_time()
    with pytest.raises(ToolError, match=words):
        calculator(expression)
    assert time.process_time() - start < 1
