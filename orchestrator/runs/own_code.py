"""Finds and hashes the user's own Python files that a config depends on, without importing them."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from components.errors import RunError

_BATON_PACKAGES = ("baton", "components", "orchestrator")
_SCORING = ("reward", "verifier", "env")

Code = dict[str, str]
"""A hash of each file's content, by a relative path such as `lab/rewards.py`, and of each Python object's code."""

LIVE_TARGET = "orchestrator.config.live_objects.LiveObject"
"""Stands in a config for an object that was passed to `baton.train`."""

_code_in_main: Code = {}


@contextmanager
def counting_as_code(hashes: Code) -> Iterator[None]:
    """Inside the block, `own_code` knows these hashes of targets such as `__main__.Mine`, which have no file."""
    _code_in_main.update(hashes)
    try:
        yield
    finally:
        _code_in_main.clear()


def targets(node: Any) -> Iterator[str]:
    """Yields the `_target_`s in a config, or in a part of one, that are not Baton's."""
    if isinstance(node, Mapping):
        name = node.get("_target_")
        if isinstance(name, str) and (name := name.replace(":", ".")).partition(".")[0] not in _BATON_PACKAGES:
            yield name
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from targets(item)


def scoring_part(config: Mapping[str, Any]) -> list[Any]:
    """Returns the sections of a config that determine an episode's reward."""
    return [config.get(name) for name in _SCORING]


def own_code(node: Any, project: Path) -> Code:
    """Hashes the modules of a config's targets, and all that they import from the project or their own packages.

    Installed libraries are left out. A package that is installed in editable form counts as the user's own.
    """
    waiting = list(dict.fromkeys(targets(node)))
    bases = [project, *(base for name in waiting if (base := _base_outside(name.partition(".")[0], project)))]
    found = dict(_live_code(node)) | {name: _code_in_main[name] for name in waiting if name in _code_in_main}
    while waiting:
        parts = waiting.pop().split(".")
        base = next((base for base in bases if _has(base, parts[0])), None)
        if base is None or parts[0] in _BATON_PACKAGES or parts[0] in sys.stdlib_module_names:
            continue
        for module in (Path(*parts[:depth]) for depth in range(1, len(parts) + 1)):
            for file in (module / "__init__.py", module.with_name(f"{module.name}.py")):
                if file.as_posix() not in found and (base / file).is_file():
                    source = (base / file).read_bytes()
                    found[file.as_posix()] = _hash(source)
                    waiting += _imports(source, file.parent.parts)
    return dict(sorted(found.items()))


def changed_files(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Returns the edited files. An added or removed file is left out, since the file that imports it has changed."""
    return [file for file in before if after.get(file, before[file]) != before[file]]


def refuse_hidden(code: Code) -> None:
    """Refuses a module of the user's that is shadowed by another version earlier on the import path."""
    for file, expected in code.items():
        module = sys.modules.get(file.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
        loaded = Path(getattr(module, "__file__", None) or "")
        # An installed library may share its name with a file of the user's, such as datasets.py.
        is_library = bool({"site-packages", "dist-packages"} & set(loaded.parts))
        if loaded.is_file() and not is_library and _hash(loaded.read_bytes()) != expected:
            raise RunError(f"{loaded} hides this run's own {file}. Start Baton from the run's own project.")


def _live_code(node: Any) -> Iterator[tuple[str, str]]:
    """Yields the hash that a config holds for each object that was passed from Python."""
    if isinstance(node, Mapping):
        if node.get("_target_") == LIVE_TARGET and "code" in node["live"]:
            yield f"{node['live']['slot']} (a Python object)", node["live"]["code"]
        node = list(node.values())
    if isinstance(node, list):
        for item in node:
            yield from _live_code(item)


def _hash(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()[:16]


def _has(base: Path, package: str) -> bool:
    return (base / f"{package}.py").is_file() or (base / package).is_dir()


def _base_outside(package: str, project: Path) -> Path | None:
    """Returns the folder that a package is imported from, unless that is the project or holds installed libraries."""
    if _has(project, package) or not package.isidentifier():
        return None
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # Such as `__main__` in a notebook.
        return None
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    if not (place := next(iter(places), None)) or not Path(place).is_absolute():
        return None
    base = Path(place).parent
    is_installed = base.name in ("site-packages", "dist-packages") or base.is_relative_to(sysconfig.get_path("stdlib"))
    return None if is_installed else base


def _imports(source: bytes, package: tuple[str, ...]) -> list[str]:
    """Returns the dotted names that a module imports, also inside its functions."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError):  # Importing it will say so, with the line.
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) - node.level + 1] if node.level else ()
            names += [".".join(filter(None, [*above, node.module, alias.name])) for alias in node.names]
    return names
