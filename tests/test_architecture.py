import re
from pathlib import Path

from tests.algorithms import GROUPS

GRAPH = sorted((Path(__file__).parents[1] / "orchestrator" / "training").glob("*.py"))
_METHODS = ("algo", "algo/advantage", "algo/loss", "algo/modifiers", "shaper", "filter", "curriculum", "guidance")
_ORDINARY_WORDS = {"none", "uniform", "reward", "pass_at_k"}


def test_the_graph_names_no_method():
    names = {name for group in _METHODS for name in GROUPS[group]} - _ORDINARY_WORDS
    named = {
        (file.name, word) for file in GRAPH for word in re.findall(r"\w+", file.read_text().lower()) if word in names
    }
    assert GRAPH and "dapo" in names and named == set()
