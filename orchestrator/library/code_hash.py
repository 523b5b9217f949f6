"""Hashes what a Python function or object computes, so that a resume or a comparison notices an edit.

The hash covers bytecode and constants, and follows the globals, closures, defaults and attributes that the code uses.
It leaves out names, comments, docstrings, secrets, the insides of installed libraries, and state. State is whatever
the code itself changes, such as a counter or a list that it appends to.
"""

import dis
import enum
import functools
import hashlib
import numbers
import re
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from components.utils.processes import CODE_ROOT
from orchestrator.runs.own_code import own_code
from orchestrator.runs.secrets import holds_secret, secret_variables

_CONSTANTS = (type(None), numbers.Number, str, bytes, range, PurePath, enum.Enum, type(...))
_CODE = (types.FunctionType, types.ModuleType, type)
_CONSTRUCTORS = ("__init__", "__post_init__")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_MUTATING_METHODS = frozenset(
    ("append", "extend", "insert", "add", "update", "setdefault", "pop", "popitem", "remove", "discard", "clear")
)
_NOT_THE_USERS = [
    Path(sysconfig.get_path("stdlib")),
    *(CODE_ROOT / package for package in ("baton", "components", "orchestrator")),
]
_MAX_DEPTH = 40

_before_its_run: dict[str, str] = {}
"""Maps the hash that an object had after a run to the hash that it had before."""


def code_hash(value: object) -> str:
    found = _hash_now(value)
    return _before_its_run.get(found, found)


@contextmanager
def ignoring_changes_to(values: Iterable[object]) -> Iterator[None]:
    """What changes in these objects during the block is state too, even if their bytecode does not show that."""
    before = [(value, code_hash(value)) for value in values]
    try:
        yield
    finally:
        for value, earlier in before:
            if (now := _hash_now(value)) != earlier:
                _before_its_run[now] = earlier


def _hash_now(value: object) -> str:
    state: set[str] = set()
    _Describer(state).describe(value)  # The first pass finds the names of all state, which the second leaves out.
    description = repr(_Describer(state).describe(value))
    return hashlib.sha256(description.encode(errors="backslashreplace")).hexdigest()[:16]


class _Describer:
    """Turns an object into nested lists of text that are the same in every process."""

    def __init__(self, state: set[str]) -> None:
        self._state = state
        self._visited: dict[int, object] = {}
        self._secrets = set(secret_variables().values())

    def describe(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, _CONSTANTS):
            return repr(value)
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if depth > _MAX_DEPTH or id(value) in self._visited:
            return "..."
        if not isinstance(value, tuple | frozenset):  # Whether equal constants are one object is up to the compiler.
            self._visited[id(value)] = value
        depth += 1
        if isinstance(value, set | frozenset):
            return sorted(repr(self.describe(item, depth)) for item in list(value))
        if isinstance(value, tuple | list):
            return [self.describe(item, depth) for item in value]
        if isinstance(value, dict):
            return [(self.describe(key, depth), self.describe(item, depth)) for key, item in list(value.items())]
        if isinstance(value, types.FunctionType):
            return self._function(value, depth)
        if isinstance(value, functools.partial):
            return [self.describe((value.func, value.args), depth), self._named(value.keywords, depth)]
        if isinstance(value, types.MethodType):
            return self.describe((value.__func__, value.__self__), depth)
        if isinstance(value, type):
            return [self._class(base, depth) for base in value.__mro__]
        if isinstance(value, types.ModuleType | types.BuiltinFunctionType):
            return value.__name__
        if wrapped := _wrapped_function(value):
            return self.describe(wrapped, depth)
        return self._instance(value, depth)

    def _named(self, values: Mapping[str, Any], depth: int) -> list[Any]:
        described = []
        for name, value in sorted(values.items()):
            is_state = name in self._state and not isinstance(value, _CODE)
            is_secret = isinstance(value, str) and (value in self._secrets or holds_secret(name, value))
            if not (is_state or is_secret):
                described.append((name, self.describe(value, depth)))
        return described

    def _function(self, function: types.FunctionType, depth: int) -> list[Any]:
        code = function.__code__
        self._state.update(_changed_names(code))
        values = dict(function.__kwdefaults__ or {})
        values |= zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                values[name] = cell.cell_contents
        if not _is_users_file(code.co_filename):
            return [function.__module__, function.__qualname__, self._named(values, depth)]
        instructions = [each for part in _with_nested(code) for each in dis.get_instructions(part)]
        read = {each.argval for each in instructions if each.opname in _GLOBAL_LOADS}
        values |= {name: function.__globals__[name] for name in read if name in function.__globals__}
        attributes = {each.argval for each in instructions if each.opname in _ATTRIBUTE_LOADS}
        imported = [{"_target_": name} for name in _imported_names(instructions)]
        return [
            self._bytecode(code),
            self._named(values, depth),
            [self._module(values[name], attributes, depth) for name in sorted(values)],
            own_code(imported, Path.cwd()) if imported else {},
        ]

    def _bytecode(self, code: types.CodeType) -> list[Any]:
        described: list[Any] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
        for instruction in dis.get_instructions(code):
            argument = instruction.argval
            is_code = isinstance(argument, types.CodeType)
            described.append((instruction.opname, self._bytecode(argument) if is_code else self.describe(argument)))
        return described

    def _module(self, module: object, attributes: set[str], depth: int) -> list[Any]:
        """What a function uses of a module of the user's, as in `helpers.parse(response)`."""
        if not (isinstance(module, types.ModuleType) and _is_users_module(module)) or depth > _MAX_DEPTH:
            return []
        used = {name: value for name, value in vars(module).items() if name in attributes}
        inner = [self._module(used[name], attributes - {name}, depth + 1) for name in sorted(used)]
        return [self._named(used, depth), inner]

    def _class(self, kind: type, depth: int) -> Any:
        members = {name: each for name, each in vars(kind).items() if callable(each) or not name.startswith("__")}
        self._state.update(name for name, each in members.items() if isinstance(each, functools.cached_property))
        if _is_users_module(sys.modules.get(kind.__module__)):
            return self._named(members, depth)
        if _is_batons(kind):
            for member in members.values():
                if isinstance(function := _wrapped_function(member) or member, types.FunctionType):
                    self._state.update(_changed_names(function.__code__))
        return f"{kind.__module__}.{kind.__qualname__}"

    def _instance(self, value: object, depth: int) -> list[Any]:
        kind = type(value)
        is_plain = isinstance(value, types.SimpleNamespace) or kind.__module__ == "argparse"
        if not (is_plain or _is_batons(kind) or _is_users_module(sys.modules.get(kind.__module__))):
            return [kind.__module__, kind.__qualname__]
        described = self.describe(kind, depth)
        slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ()) if name[:2] != "__"]
        attributes = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
        return [described, self._named(attributes, depth)]


def _wrapped_function(value: object) -> object:
    """The function inside a property, a static or class method, or a wrapper such as that of `functools.cache`."""
    if isinstance(value, property):
        return value.fget
    if isinstance(value, functools.cached_property):
        return value.func
    if isinstance(value, staticmethod | classmethod):
        return value.__func__
    with suppress(TypeError):  # It has no `__dict__`.
        return vars(value).get("__wrapped__")
    return None


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def _imported_names(instructions: Iterable[dis.Instruction]) -> Iterator[str]:
    """What a function imports in its own body."""
    module = ""
    for instruction in instructions:
        if instruction.opname == "IMPORT_NAME":
            module = instruction.argval
            yield module
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"


def _changed_names(code: types.CodeType) -> Iterator[str]:
    """The globals, closure variables and attributes that the code assigns to, or changes in place."""
    if code.co_name in _CONSTRUCTORS:
        return
    for part in _with_nested(code):
        # All instructions of `self.seen[key].append` start at the same place in the source.
        names_at: dict[tuple[int | None, int | None], list[str]] = {}
        for instruction in dis.get_instructions(part):
            operation, name, span = instruction.opname, instruction.argval, instruction.positions or dis.Positions()
            chain = names_at.setdefault((span.lineno, span.col_offset), [])
            is_mutating_call = operation in _ATTRIBUTE_LOADS and name in _MUTATING_METHODS
            if operation in ("STORE_GLOBAL", "STORE_ATTR") or (operation == "STORE_DEREF" and name in code.co_freevars):
                yield name
            elif is_mutating_call or operation in ("STORE_SUBSCR", "DELETE_SUBSCR"):
                yield from chain[-1:]
            elif operation in (*_GLOBAL_LOADS, *_ATTRIBUTE_LOADS, "LOAD_DEREF", "LOAD_FAST"):
                chain.append(name)


def _is_batons(kind: type) -> bool:
    return kind.__module__.startswith("components.")


def _is_users_module(module: types.ModuleType | None) -> bool:
    """A module that is not in `sys.modules` was made by `exec` or `runpy`, and so is no library."""
    if module is None or module.__name__ == "__main__":
        return True
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return bool(place) and _is_users_file(str(place))


@functools.cache
def _is_users_file(name: str) -> bool:
    file = Path(name)
    if name.startswith("<frozen") or {"site-packages", "dist-packages"} & set(file.parts):
        return False
    return not any(file.is_relative_to(folder) for folder in _NOT_THE_USERS)
