"""What the source imports is declared, and a missing extra is named with its install command."""

import ast
import importlib.util
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from components.errors import ConfigError
from components.judges.base import Judge
from components.rewards.ifeval import check_for
from components.rewards.json_schema import JsonSchema
from components.shapers.diversity import DiversityBonus
from components.tools.search import Search

ROOT = Path(__file__).parents[1]
OWN = ("baton", "components", "orchestrator")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = {name: packages for name, packages in PROJECT["optional-dependencies"].items() if name != "dev"}
_BROUGHT_BY_THE_USER = {"IPython", "verifiers"}
"""One is imported only inside a notebook, and the other only by the interpreter that `env.python` names."""


def names(requirements):
    return {re.match(r"[\w.-]+", each)[0].lower().replace("_", "-") for each in requirements}


def imported():
    for file in (file for package in OWN for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_import_is_declared_and_every_dependency_is_imported():
    modules, installed = set(imported()) - {*OWN, *sys.stdlib_module_names}, packages_distributions()
    providers = {module: names([module, *installed.get(module, ())]) for module in modules - _BROUGHT_BY_THE_USER}
    declared = names(PROJECT["dependencies"]).union(*map(names, EXTRAS.values()))
    assert [module for module, packages in providers.items() if not packages & declared] == []
    assert names(PROJECT["dependencies"]) <= set().union(*providers.values())


@pytest.mark.parametrize(
    ("module", "extra", "build"),
    [
        ("bm25s", "search", lambda: Search(sample=list)),
        ("sacrebleu", "diversity", DiversityBonus),
        ("jsonschema", "json-schema", JsonSchema),
        ("langdetect", "instructions", lambda: check_for("language:response_language", {"language": "de"})),
        ("openai", "judge", lambda: Judge(model="any", url="http://127.0.0.1:9/v1")),
    ],
)
def test_a_missing_extra_is_named_before_anything_runs(monkeypatch, module, extra, build):
    build()
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == module else find(name))
    with pytest.raises(ConfigError, match=re.escape(f"pip install 'rlbaton[{extra}]'")):
        build()
    assert module in names(EXTRAS[extra])
