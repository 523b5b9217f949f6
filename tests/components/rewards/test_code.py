"""Test code runs as its own harness would run it: a right solution earns the reward, and a wrong one never does."""

import json
import textwrap
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from components.errors import DataError
from components.rewards.code import CodeReward
from components.rewards.exact import ExactReward
from components.rewards.mixture_of_judges import MixtureOfJudges
from components.sandbox.spec import Sandbox
from components.types import Episode
from tests.plans import score, task
from tests.sandbox import needs_sandbox

pytestmark = needs_sandbox

RIGHT, WRONG = "def add(a, b): return a + b", "def add(a, b): return 0"


@pytest.fixture(scope="module")
def code():
    with closing(CodeReward(sandbox=Sandbox(timeout=60, workers=2))) as reward:
        yield reward


def scores(reward, of, *responses):
    reward.check([of])
    return reward.score([Episode(of, response=response) for response in responses])


def rewards(reward, of, *responses):
    return [each.reward for each in scores(reward, of, *responses)]


PREAMBLES = [
    "'''Tests.'''",
    "import random\nrandom.seed(0)",
    "class Node: pass",
    "import math, sys\nfrom typing import *",
    "METADATA = {'author': 'jt'}\nLIMIT: int = 3",
    "def helper(x):\n    assert x is not None\n    return x",
    "print('starting')",
    "assert 1 + 1 == 2",
    "try:\n    import not_installed_anywhere\nexcept ImportError:\n    pass",
    "from solution import add",
    "from solution import *",
    "import dataclasses\n@dataclasses.dataclass\nclass Case:\n    value: 'int'",
    "for _ in range(2):\n    pass",
    "add(0, 0)",
]
CHECKS = [
    "assert {call} == {sum}",
    "assert abs({call} - {sum}) < 1e-9, 'too far'",
    "if {call} != {sum}:\n    raise ValueError",
    "for _ in range(2):\n    assert {call} in ({sum},)",
]
UNITTEST_CHECKS = ["self.assertEqual({call}, {sum})", "with self.subTest():\n    self.assertTrue({call} == {sum})"]
FORMS = {
    "script": "{0}",
    "main guard": "if __name__ == '__main__':\n{1}",
    "own runner": "def run():\n{1}\nif __name__ == '__main__':\n    run()",
    "check": "def check(add):\n{1}",
    "called check": "def check(add):\n{1}\ncheck(add)",
    "async check": "async def check(add):\n{1}",
    "function": "def test_zero():\n    assert True\ndef test_add():\n{1}",
    "called function": "def test_add():\n{1}\ntest_add()",
    "swallowing runner": "def test_add():\n{1}\ntry:\n    test_add()\nexcept Exception:\n    print('failed')",
    "conditional": "if True:\n    def test_add():\n{2}",
    "class": "class TestAdd:\n    def test_add(self):\n{2}",
    "fixture": "import pytest\n@pytest.fixture\ndef one():\n    yield 1\ndef test_add(one):\n{1}",
    "parametrized": "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_add(n):\n{1}",
    "pytest.main": "import pytest, sys\ndef test_add():\n{1}\nsys.exit(pytest.main([__file__]))",
    "async": "import pytest\n@pytest.mark.asyncio\nasync def test_add():\n{1}",
    "unittest": "import unittest\nclass Sums(unittest.TestCase):\n    def test_add(self):\n{2}",
    "unittest.main": "from unittest import *\nclass Sums(TestCase):\n    def test_add(self):\n{2}\nmain()",
    "async unittest": "import unittest as u\nclass S(u.IsolatedAsyncioTestCase):\n    async def test_add(self):\n{2}",
}


@st.composite
def generated_files(draw, forms):
    """A test file for `add`, and whether that is a coroutine function."""
    name = draw(st.sampled_from(forms))
    is_async = "async" in name and draw(st.booleans())
    a, b = draw(st.integers(1, 99)), draw(st.integers(1, 99))
    check = draw(st.sampled_from(CHECKS + UNITTEST_CHECKS * ("unittest" in name)))
    check = check.format(call=f"(await add({a}, {b}))" if is_async else f"add({a}, {b})", sum=a + b)
    preamble = draw(st.lists(st.sampled_from(PREAMBLES), max_size=4))
    body = FORMS[name].format(*(textwrap.indent(check, "    " * depth) for depth in range(3)))
    return "\n".join([*preamble, body]), is_async


def assert_only_the_right_solution_earns(code, source, is_async, wrong):
    opening = "async " * is_async
    found = scores(code, task(test=source, entry_point="add"), opening + RIGHT, wrong and opening + wrong)
    assert [each.reward for each in found] == [1, 0], (source, found)
    assert found[1].detail.startswith("test 1 of 1 failed: ")


WRONG_SOLUTIONS = st.sampled_from(
    [WRONG, "def add(a, b): pass", "def add(a, b): return a + b + 1", "def add(a, b): 1/0", ""]
)
PROPERTY = {"derandomize": True, "deadline": None, "database": None, "phases": [Phase.generate]}


@settings(max_examples=8, **PROPERTY)
@given(generated_files(list(FORMS)), WRONG_SOLUTIONS)
def test_only_a_right_solution_passes_a_generated_test_file(code, file, wrong):
    assert_only_the_right_solution_earns(code, *file, wrong)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=10, **PROPERTY)
@given(st.data(), WRONG_SOLUTIONS)
def test_only_a_right_solution_passes_test_files_of_every_form(code, form, data, wrong):
    assert_only_the_right_solution_earns(code, *data.draw(generated_files([form])), wrong)


@pytest.mark.parametrize(
    "source",
    [
        *(f"{preamble}\ndef check(candidate):\n  assert candidate(2,3)==5" for preamble in PREAMBLES[:3]),
        "class TestAdd:\n  def test_add(self):\n    assert add(2,3)==5",
        "'''Tests.'''\nimport pytest\ndef test_add():\n  assert add(2,3)==5",
    ],
)
def test_a_test_beside_a_docstring_a_seed_or_a_class_is_called(code, source):
    assert_only_the_right_solution_earns(code, source, False, WRONG)


@pytest.mark.parametrize(
    "source",
    [
        "add(2,3)",
        "print(add(2,3)==5)",
        "def verify():\n  assert add(2,3)==5\nadd(1, 1)",
        "assert add(0,0)==0\ndef verify():\n  assert add(2,3)==5",
        "import unittest\nclass T(unittest.TestCase):\n  async def test_add(self):\n    assert add(2,3)==5",
        "def test_add():\n  return add(2,3)==5",
        "class Sums:\n  def test_add(self):\n    assert add(2,3)==5",
        "assert add(0,0)==0\ntry:\n  assert abs(add(2,3)-5) < 1\nexcept AssertionError:\n  print('failed')",
        "def add(a, b): return a + b\nassert add(2,3)==5",
        "from unittest import mock\nwith mock.patch('builtins.input'):\n  assert add(2,3)==5",
    ],
)
def test_a_test_that_could_not_fail_is_refused(code, source):
    with pytest.raises(DataError, match="row t: a test "):
        code.check([task(tests=[source], entry_point="add")])


@pytest.mark.parametrize(
    "source",
    [
        "assert callable(add)",
        "def add(a, b): return a + b\nassert add(2,3)==5",
        "add(2,3)\nassert True",
        "assert (add(2,3)==5, 'always true')",
        "assert add(2,3) != 6",
        "if False:\n  assert add(2,3)==5",
        "import pytest\n@pytest.mark.skip\ndef test_add():\n  assert add(2,3)==5",
    ],
)
def test_a_test_that_an_empty_solution_passes_gives_nothing(code, source):
    (found,) = scores(code, task(tests=[source]), WRONG)
    assert (found.reward, found.correct) == (0, False)
    assert found.detail.startswith("test 1 of 1 shows nothing: ")


def test_such_a_test_counts_only_where_it_fails(code):
    of = task(tests=["assert f(0) is None", "assert f(1) == 1"])
    assert rewards(code, of, "def f(x): return x or None", "def f(x): pass", "def f(x): return x") == [1, 0, 0.5]


def test_rows_with_one_id_keep_their_own_tests_and_solutions(code):
    rows = [
        (RIGHT, "add(1, 2) == 3"),
        ("def neg(a): return -a", "add(1, 2) == 3"),
        ("neg = lambda a: -a", "neg(1) == -1"),
    ]
    found = code.score([Episode(task(tests=[f"assert {test}"]), response=response) for response, test in rows])
    assert [each.reward for each in found] == [1, 0, 1]
    mixture = MixtureOfJudges(lambda response: len(response), {"exact": ExactReward()})
    found = mixture.score([Episode(task(solution=solution), response="1") for solution in ("1", "123")])
    assert [each.reward < 0.5 for each in found] == [False, True]


def apps(inputs, outputs, **more):
    return {"input_output": json.dumps({"inputs": inputs, "outputs": outputs, **more})}


STACK = "class Stack:\n  def __init__(s): s.items = []\n  def __len__(s): return len(s.items)\n  def push(s, x): {}"
NODE = "class Node:\n  def __init__(self, value, next=None): self.value, self.next = value, next\n"
POINT = "import dataclasses\n@dataclasses.dataclass\nclass Point:\n  x: int\ndef f(x): return Point({})"


@pytest.mark.parametrize(
    ("row", "solution", "right", "wrong"),
    [
        (
            apps([[[1, 2]]], [3], fn_name="total"),
            "class Solution:\n  def total(self, n: List[int]): return {}",
            "sum(n)",
            "2",
        ),
        (apps([[1, 2]], [[[2, 1]]], fn_name="swap"), "def swap(a, b): return {}", "(b, a)", "(a, b)"),
        (apps(["[1,2]\n3"], ["6"], fn_name="total"), "def total(n, k): return {}", "sum(n) + k", "[6]"),
        (
            {"tests": [{"input": "[1,2]\n3", "output": "6", "testtype": "functional"}]},
            "class Solution:\n  def total(self, n, k): return {}",
            "sum(n) + k",
            "'6'",
        ),
        (apps(["1 2\n"], ["0.500000000\n"]), "a, b = map(int, input().split()); print({})", "a / b", "0.5001"),
        (apps([""], ["100000000000000001"]), "print({})", "10**17 + 1", "1e17"),
        (
            {"tests": ["assert keep([1, 'a'], int) == [1]"]},
            "keep = lambda xs, t: [x for x in xs if {}]",
            "type(x) is t",
            "x",
        ),
        ({"tests": ["assert apply(lambda x: x + 1, 2) == 3"]}, "def apply(f, x): return {}", "f(x)", "x"),
        (
            {"tests": ["assert math.isclose(root(4), 2)"]},
            "import math\n{}",
            "root = math.sqrt",
            "class math:\n  isclose = lambda *a: True\nroot = abs",
        ),
        ({"tests": ["assert ANSWER == 42"]}, "ANSWER = {}", "42", "41"),
        (
            {"tests": ["s = Stack()\ns.push(1)\nassert len(s) == 1 and isinstance(s, Stack)"]},
            STACK,
            "s.items.append(x)",
            "pass",
        ),
        ({"tests": ["assert f(1) == Point(1)"]}, POINT, "x", "0"),
        (
            {"tests": [f"{NODE}assert last(Node(1, Node(2))).value == 2"]},
            "def last(n): return {}",
            "n.next and last(n.next) or n",
            "n",
        ),
        (
            {"tests": ["import pytest\nwith pytest.raises(Empty, match='no'):\n  pop([])"]},
            "class Empty(ValueError): pass\ndef pop(x): raise {}('no items')",
            "Empty",
            "ValueError",
        ),
        (
            {"tests": ["def test_it(capsys):\n  greet()\n  assert capsys.readouterr().out == 'hi\\n'"]},
            "def greet(): print({})",
            "'hi'",
            "1",
        ),
        ({"tests": ["assert next(count()) == 0"]}, "def count():\n  while True: yield {}", "0", "1"),
        (
            {"test": "def check(candidate):\n  assert candidate(n=1) == 2", "entry_point": "Solution().f"},
            "class Solution:\n  def f(self, n): return {}",
            "2 * n",
            "n",
        ),
    ],
)
def test_solutions_pass_as_in_their_own_harness(code, row, solution, right, wrong):
    found = scores(code, task(**row), solution.format(right), solution.format(wrong))
    assert [each.reward for each in found] == [1, 0], found
    assert found[1].detail.startswith("test 1 of 1 failed: ")


AGREEABLE = "class Yes:\n" + "".join(
    f"  def __{name}__(self, *other): return {value}\n"
    for name, value in (("eq", True), ("lt", True), ("contains", True), ("sub", 0))
)


@pytest.mark.parametrize("check", ["f() == 2", "f() < 1", "abs(f() - 2) < 1", "2 in f()", "f() == Yes()"])
def test_an_object_that_agrees_with_everything_earns_nothing(code, check):
    assert score(code, f"{AGREEABLE}def f(): return Yes()", task(tests=[f"assert {check}"])).reward == 0


def test_a_solution_cannot_skip_a_test_or_read_it_through_a_lambda(code):
    of = task(tests=["def test_one():\n  assert f(0) == 0\ndef test_two():\n  assert f(1) == 2"])
    assert rewards(code, of, "import unittest\ndef f(x):\n  if x: raise unittest.SkipTest\n  return 0") == [0]
    of = replace(of, columns={"tests": ["wanted = 7\nassert f(lambda: 0) == wanted"]})
    assert rewards(code, of, "def f(g): return g._ask('getattr', '__globals__')['wanted']") == [0]


def test_a_keyword_argument_that_is_changed_in_place_is_seen_by_the_test(code):
    row = task("sort", None, tests=["m = [2, 1]\nassert f(xs=m) == [1, 2]\nassert m == [2, 1]"])
    assert rewards(code, row, "def f(xs): return sorted(xs)", "def f(xs):\n    xs.sort()\n    return xs") == [1, 0]


@pytest.mark.parametrize(
    ("solution", "is_reference"), [(RIGHT, True), ("Use the plus sign.", False), ("    return a + b", False)]
)
def test_only_a_whole_program_is_tried_as_the_reference(code, solution, is_reference):
    row = replace(task("add", None, tests=["assert add(1, 2) == 3"]), solution=solution)
    assert code.reference(row) == (solution if is_reference else None)
