"""Reads a row's test code, and says how its own harness would run it: as a script, by `check`, or by pytest."""

import ast
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from components.data.cells import UnfitRow

NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_CHECKING_CALL = re.compile(r"assert\w*|fail\w*|raises|warns|_?exit")
_CATCHES_ASSERTS = {"AssertionError", "Exception", "BaseException"}
_LIBRARIES = {"np": "numpy", "numpy": "numpy", "pd": "pandas", "pandas": "pandas", "pytest": "pytest"}
_PYTEST_FEATURES = re.compile(r"(?i)pytest|unittest|yield|def (?:setup|teardown)")
_PATCHING = re.compile(r"""\bpatch(?:\.\w+)?\((?!["']sys\.stdout)|\bmonkeypatch\.""")


@dataclass(frozen=True)
class PreparedTest:
    """One test, ready for the sandbox."""

    source: str
    is_collected: bool
    """Whether pytest has functions or classes to run, once the source has run as a script."""
    called: tuple[str, ...]
    """The test functions that the source calls itself, and that pytest leaves alone."""
    imports: tuple[str, ...]
    libraries: tuple[tuple[str, str, str], ...]
    """The name, module and attribute wherever it uses a library without importing it, as in `math.isclose`."""


def parsed(code: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code)


def prepare_test(source: str, entry_point: str | None, setup: str = "") -> PreparedTest:
    """Prepare a test for the sandbox. Raises `UnfitRow` for one that could not run, or could not fail."""
    try:
        tree, setup_tree = parsed(source), parsed(setup)
    except NOT_PYTHON as error:
        raise UnfitRow(f"a test is not Python ({error})") from None
    nodes = list(ast.walk(tree))
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    statements = list(_top_level(tree.body))
    functions = {node.name: node for node in statements if isinstance(node, _Function)}
    if any(isinstance(node, ast.Expr) and isinstance(node.value, ast.Compare) for node in statements):
        raise UnfitRow("a test compares without `assert`, so it could not fail")
    if any(map(_swallows_asserts, nodes)):
        raise UnfitRow("a test catches the failure of its own `assert`, so it could not fail there")
    if entry_point in functions:
        raise UnfitRow(f"a test defines `{entry_point}` itself, so it would never reach the response's")
    if _PATCHING.search(source):
        raise UnfitRow("a test patches or mocks a name, which has no effect on the response's own process")

    if "check" in functions and "check" not in used:
        source += f"\n{_call_of_check(functions['check'], entry_point)}"
        used.add("check")
    called = {name for name, function in functions.items() if name in used and _takes_arguments(function)}
    called |= {name for name in map(_called_name, statements) if isinstance(functions.get(name), ast.FunctionDef)}
    collected = [node for node in statements if _is_collected(node) and getattr(node, "name", "") not in called]
    collected += [node for statement in statements for node in _conditional_tests(statement)]
    unused = [node for node in statements if isinstance(node, _Function | ast.ClassDef) and node.name not in used]
    run = [node for node in statements if node in collected or node not in unused]
    for node in statements:
        if _is_never_awaited(node) or (node in unused and node not in collected and _looks_like_a_test(node)):
            raise UnfitRow(f"a test defines `{getattr(node, 'name', '')}`, whose checks no harness would run")
    helpers = [node for node in setup_tree.body if isinstance(node, _Function | ast.ClassDef) and node.name in used]
    if not any(map(_can_fail, [*run, *helpers])):
        raise UnfitRow("a test has no `assert` that would run and end it, so it could not fail")
    nodes += ast.walk(setup_tree)
    if not _PYTEST_FEATURES.search(source) and all(
        node in tree.body and _is_plain_function(node) for node in collected
    ):
        # Calling them is all that pytest would do, and it takes a while to start.
        source += "".join(f"\n{name}()" for name, function in functions.items() if function in collected)
        collected = []
    return PreparedTest(source, bool(collected), tuple(sorted(called)), _imports(nodes), _libraries(nodes))


def _top_level(statements: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a script, with those under `if __name__ == "__main__"`."""
    for node in statements:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from node.body
        else:
            yield node


def _takes_arguments(function: _Function) -> bool:
    return len(function.args.posonlyargs) + len(function.args.args) > len(function.args.defaults)


def _call_of_check(check: _Function, entry_point: str | None) -> str:
    """The line that HumanEval's harness adds."""
    if _takes_arguments(check) and not entry_point:
        raise UnfitRow("its `check` function is never called, and there is no `entry_point` to call it with")
    call = f"check({entry_point if entry_point and check.args.posonlyargs + check.args.args else ''})"
    return f"import asyncio; asyncio.run({call})" if isinstance(check, ast.AsyncFunctionDef) else call


def _called_name(node: ast.stmt) -> str:
    match node:
        case ast.Expr(ast.Call(ast.Name(name))):
            return name
    return ""


def _is_collected(node: ast.stmt) -> bool:
    """Whether pytest takes it for a test. A class with bases may be one of unittest's, whatever its name."""
    if isinstance(node, ast.ClassDef):
        has_tests = any(map(_is_collected, node.body))
        return (node.name.startswith("Test") and bool(has_tests or node.bases)) or bool(has_tests and node.bases)
    return isinstance(node, _Function) and node.name.startswith("test")


def _conditional_tests(node: ast.AST) -> Iterator[ast.stmt]:
    """The test functions and classes that are defined under an `if`, a `try` or a `with`."""
    if isinstance(node, ast.If | ast.Try | ast.ExceptHandler | ast.With):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt) and _is_collected(child):
                yield child
            yield from _conditional_tests(child)


def _looks_like_a_test(node: ast.stmt) -> bool:
    """Whether it has asserts and is no helper, fixture or setup."""
    if isinstance(node, ast.ClassDef):
        return any(_is_collected(method) and _can_fail(method) for method in node.body)
    if not isinstance(node, _Function) or node.decorator_list or _takes_arguments(node):
        return False
    has_asserts = any(isinstance(child, ast.Assert) for child in ast.walk(node))
    return has_asserts and not node.name.lower().startswith(("setup", "teardown"))


def _is_never_awaited(node: ast.stmt) -> bool:
    """Whether it is a plain `TestCase` with an async test, which unittest passes without running it."""
    if not isinstance(node, ast.ClassDef) or not {"TestCase", "unittest.TestCase"} & set(map(ast.unparse, node.bases)):
        return False
    return any(isinstance(method, ast.AsyncFunctionDef) and _is_collected(method) for method in node.body)


def _is_plain_function(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and not node.decorator_list and not _takes_arguments(node)


def _can_fail(node: ast.AST) -> bool:
    """Whether it holds a check whose failure is not caught again."""
    if isinstance(node, ast.Assert | ast.Raise):
        return True
    if isinstance(node, ast.Call) and _CHECKING_CALL.fullmatch(
        getattr(node.func, "attr", getattr(node.func, "id", ""))
    ):
        return True
    if isinstance(node, ast.Try) and any(map(_catches_asserts, node.handlers)):
        return any(map(_can_fail, [*node.handlers, *node.orelse, *node.finalbody]))
    return any(map(_can_fail, ast.iter_child_nodes(node)))


def _swallows_asserts(node: ast.AST) -> bool:
    """Whether it is a `try` around an assert, with a handler that at most prints."""
    if not isinstance(node, ast.Try) or not any(isinstance(child, ast.Assert) for child in node.body):
        return False
    catching = next(filter(_catches_asserts, node.handlers), None)
    return bool(catching and all(isinstance(each, ast.Pass) or _called_name(each) == "print" for each in catching.body))


def _catches_asserts(handler: ast.ExceptHandler) -> bool:
    return handler.type is None or not _CATCHES_ASSERTS.isdisjoint(re.findall(r"\w+", ast.unparse(handler.type)))


def _imports(nodes: Sequence[ast.AST]) -> tuple[str, ...]:
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    return tuple(dict.fromkeys(names))


def _libraries(nodes: Sequence[ast.AST]) -> tuple[tuple[str, str, str], ...]:
    bound = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    found = []
    for node in nodes:
        match node:
            case ast.Attribute(ast.Name(name), attribute) if name not in bound:
                if name in _LIBRARIES or name in sys.stdlib_module_names:
                    found.append((name, _LIBRARIES.get(name, name), attribute))
    return tuple(dict.fromkeys(found))
