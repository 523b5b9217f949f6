import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import baton
from components.utils.processes import child_environment

ROOT = Path(__file__).parents[3]


def test_every_built_in_method_and_its_interface_have_public_names():
    files = (ROOT / "conf").rglob("*.yaml")
    targets = {name for file in files for name in re.findall(r"_target_: *(components\.[\w.]+)", file.read_text())}
    assert len(targets) > 200
    for target in targets - {"components.algorithm.Algorithm"}:
        _, kind, *_, name = target.split(".")
        module, method = importlib.import_module(f"baton.{kind}"), pkgutil.resolve_name(target)
        assert getattr(baton, kind) is module and name in module.__all__ and getattr(module, name) is method
        interfaces = [base for base in getattr(method, "__mro__", ()) if inspect.isabstract(base)]
        assert not interfaces or getattr(baton, interfaces[-1].__name__) is interfaces[-1]


def test_all_names_exist_and_none_needs_torch():
    program = "import sys; from baton import *; assert not {'torch', 'transformers', 'datasets'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], env=child_environment(), check=True)
    assert {"train", "losses", "Sampler"} <= set(dir(baton)) and not hasattr(baton, "trian")
