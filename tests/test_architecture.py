import ast
import re
from pathlib import Path

from orchestrator.config.targets import locate
from tests.algorithms import GROUPS

ROOT = Path(__file__).parents[1]
RUNTIME = [file for name in ("controller", "trainer") for file in sorted((ROOT / "orchestrator" / name).rglob("*.py"))]
_METHODS = ("algo", "algo/advantage", "algo/loss", "algo/modifiers", "shaper", "filter", "curriculum", "guidance")
_ORDINARY_WORDS = {"none", "uniform", "reward", "pass_at_k", "grace"}


def test_the_runtime_names_no_method():
    names = {name for group in _METHODS for name in GROUPS[group]} - _ORDINARY_WORDS
    named = {
        (file.name, word) for file in RUNTIME for word in re.findall(r"\w+", file.read_text().lower()) if word in names
    }
    assert RUNTIME and "dapo" in names and named == set()


def test_the_runtime_tests_for_no_class_that_a_preset_chooses():
    texts = (file.read_text() for file in (ROOT / "conf").rglob("*.yaml"))
    targets = {name for text in texts for name in re.findall(r"_target_: (components\.[\w.]+)", text)}
    chosen = (locate(name, "_target_") for name in targets)
    classes = {kind.__name__ for each in chosen for kind in getattr(each, "__mro__", ())} - {"object"}
    calls = (node for file in RUNTIME for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call))
    checks = [ast.unparse(call.args[1]) for call in calls if ast.unparse(call.func) in ("isinstance", "issubclass")]
    assert checks and {"Offline", "ValueHead"} <= classes
    assert {name for check in checks for name in re.findall(r"\w+", check)} & classes == set()
