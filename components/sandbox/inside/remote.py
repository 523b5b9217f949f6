"""The connection between a candidate's process and its tests'. Each side can use the objects that the other passes.

The tests never let the candidate decide whether one of its objects equals an expected value.
"""

import contextlib
import io
import json
import operator
import os
import sys
import threading
import types
from collections.abc import Callable, Generator
from typing import Any, BinaryIO

from .plain import decode, encode

_INTERNALS = (types.FrameType, types.CodeType, types.TracebackType, types.ModuleType)
_IS_COROUTINE = 0x80
"""`inspect.CO_COROUTINE`. That module is slow to import, and each response starts a new process."""
_BETWEEN_OBJECTS = ("add", "sub", "truediv", "floordiv", "mod", "matmul", "and", "or", "xor", "lt", "le", "gt", "ge")
_FORWARDED: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (len, iter, next, str, repr, hash, bool, abs, reversed, aiter)},
    **{name: getattr(operator, name) for name in ("call", "getitem", "setitem", "delitem", "neg", "mul")},
    "rmul": lambda target, other: other * target,
    "enter": lambda target: target.__enter__(),
    "anext": lambda target: _awaited(anext(target)),
    "instancecheck": lambda kind, value: isinstance(value, kind),
    "setattr": setattr,
}
_ACTIONS = _FORWARDED | {
    **{name: getattr(operator, f"__{name}__") for name in (*_BETWEEN_OBJECTS, "eq", "contains")},
    "getattr": getattr,
    "exit": lambda target, kind, arguments: target.__exit__(kind, kind and kind(*arguments), None),
    "state": lambda target: [type(target).__name__, getattr(target, "__dict__", None)],
}


class Gone(BaseException):
    """The other side has ended or sent nonsense. It is no `Exception`, so a test which expects one does not pass."""


class _Printed(io.StringIO):
    """Keeps a copy of what the candidate prints. It is still written out, and so counts against the limit."""

    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stdout__)
        return super().write(text)


class Connection:
    """One end of the connection.

    While it waits for a reply, it answers the other end's requests, such as a callback.
    """

    def __init__(self, reader: BinaryIO, writer: BinaryIO, *, of_tests: bool) -> None:
        self._reader, self._writer, self._of_tests = reader, writer, of_tests
        self._lock = threading.RLock()
        self._own: dict[int, Any] = {}
        self._stand_ins: dict[int, Any] = {}
        self._handles: dict[int, int] = {}
        """The other side's handle for each stand-in, by the stand-in's `id`."""
        self._loop: Any = None
        self.requests = 0
        self.is_gone = False

    def ask(self, handle: int, action: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Apply the action to the other side's object, and return or raise what comes of it."""
        with self._lock:
            self.requests += 1
            data = encode(["request", handle, action, arguments, keywords], self._refer)
            try:
                self._send(data)
                while (message := self._receive())[0] == "request":
                    self._answer(*message[1:])
                outcome, result, changed, printed = message
                for argument, content in zip((*arguments, *keywords.values()), changed, strict=False):
                    _change_in_place(argument, content)
                if outcome == "argument":
                    result = arguments[result]
                error = _exception(*result) if outcome == "error" else None
            except Exception:
                self.is_gone = True
                raise Gone from None
        if sys.stdout is not sys.__stdout__:  # A test captures what is printed.
            print(printed, end="")
        if error is not None:
            raise error
        return result

    def serve(self, scope: dict[str, Any]) -> None:
        """Answer requests until the other side hangs up. The scope is the object with the handle 0."""
        self._own[0] = scope
        while True:
            self._answer(*self._receive()[1:])

    def _answer(self, handle: int, action: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        printed = _Printed()
        try:
            with contextlib.nullcontext() if self._of_tests else contextlib.redirect_stdout(printed):
                result = self._apply(self._own[handle], action, arguments, keywords)
            places = [place for place, argument in enumerate(arguments) if argument is result]
            outcome = ["argument", places[0]] if places else ["result", result]
            data = encode([*outcome, (*arguments, *keywords.values()), printed.getvalue()], self._refer)
        except Exception as error:
            facts = [type(error), error.args, str(error), vars(error)]
            data = encode(["error", facts, (*arguments, *keywords.values()), printed.getvalue()], self._refer)
        self._send(data)

    def _apply(self, target: Any, action: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self._of_tests and action in ("getattr", "setattr") and str(arguments[0]).startswith("__"):
            raise AttributeError("a candidate cannot use the special attributes of a test's object")
        if not self._of_tests and action == "bool" and type(target).__module__ == "builtins":
            raise TypeError(f"the candidate gave a {type(target).__name__}, which is neither true nor false")
        if action == "await":
            import asyncio

            self._loop = self._loop or asyncio.new_event_loop()
            return self._loop.run_until_complete(target)
        return _ACTIONS[action](target, *arguments, **keywords)

    def _send(self, data: Any) -> None:
        self._writer.write(json.dumps(data).encode() + b"\n")
        self._writer.flush()

    def _receive(self) -> Any:
        return decode(json.loads(self._reader.readline()), self._find)

    def _refer(self, value: Any) -> list[Any]:
        """Describe an object that stays on this side, or a stand-in for one of the other's."""
        if id(value) in self._handles:
            return ["yours", self._handles[id(value)]]
        if self._of_tests and isinstance(value, _INTERNALS):
            raise TypeError(f"a test cannot pass a {type(value).__name__} to the candidate")
        self._own[id(value)] = value
        if isinstance(value, type) and issubclass(value, Exception):
            base = next((each for each in value.__bases__ if issubclass(each, Exception)), None)
            return ["exception", id(value), value.__module__, value.__name__, base and self._refer(base)]
        if isinstance(value, types.FunctionType) and value.__code__.co_flags & _IS_COROUTINE:
            return ["async function", id(value)]
        return ["class" if isinstance(value, type) else type(value).__name__, id(value)]

    def _find(self, description: list[Any]) -> Any:
        kind, handle, *facts = description
        if kind == "yours":
            return self._own[handle]
        if handle not in self._stand_ins:
            stand_in: Any
            if kind == "exception" and facts:
                module, name, base = facts
                if known := _standard_exception(module, name):
                    return known
                stand_in = type(name, (self._find(base),), {})
            elif kind == "coroutine":
                stand_in = self._result_of(handle)
            elif kind == "generator":
                stand_in = _items_of(self._remote(Remote, handle))
            else:
                stand_in = self._remote({"class": RemoteClass, "async function": RemoteAsync}.get(kind, Remote), handle)
            self._stand_ins[handle], self._handles[id(stand_in)] = stand_in, handle
        return self._stand_ins[handle]

    def _remote(self, kind: "type[Remote]", handle: int) -> "Remote":
        return kind(lambda action, /, *arguments, **keywords: self.ask(handle, action, *arguments, **keywords))

    async def _result_of(self, handle: int) -> Any:
        return self.ask(handle, "await")


class Remote:
    """Stands for an object in the other process. It is never equal to plain data, nor larger or smaller."""

    _ask: Callable[..., Any]

    def __init__(self, ask: Callable[..., Any]) -> None:
        vars(self)["_ask"] = ask

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__name__", "__doc__"):
            raise AttributeError(name)
        return self._ask("getattr", name)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Remote):
            return self is other or (self._ask("eq", other) is True and not self._says_yes_to_anything("eq"))
        if type(other).__module__ == "__main__" and type(other).__eq__ is not object.__eq__:
            # The prompt's class, of which each side has its own copy.
            return bool(self._ask("state") == [type(other).__name__, getattr(other, "__dict__", ())])
        return NotImplemented

    def __contains__(self, item: Any) -> bool:
        return self._ask("contains", item) is True and not self._says_yes_to_anything("contains")

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: object) -> bool:
        is_failed_check = error is not None and (isinstance(error, AssertionError) or not isinstance(error, Exception))
        if is_failed_check:  # The candidate must not swallow it.
            return False
        return self._ask("exit", kind, error.args if error else ()) is True

    def _says_yes_to_anything(self, action: str) -> bool:
        try:
            return self._ask(action, os.urandom(8).hex()) is True
        except Exception:
            return False


class RemoteClass(Remote):
    """Stands for a class in the other process."""


class RemoteAsync(Remote):
    """Stands for an async function in the other process."""


def _forwarding(action: str) -> Callable[..., Any]:
    def method(self: Remote, /, *arguments: Any, **keywords: Any) -> Any:
        if action in _BETWEEN_OBJECTS and not isinstance(arguments[0], Remote):
            return NotImplemented  # In `abs(f(1) - 2) < 0.1`, the candidate would learn the answer and judge itself.
        return self._ask(action, *arguments, **keywords)

    return method


for _action in (*_FORWARDED, *_BETWEEN_OBJECTS):
    setattr(Remote, f"__{_action}__", _forwarding(_action))


async def _awaited(awaitable: Any) -> Any:
    return await awaitable


def _items_of(generator: Any) -> Generator[Any, Any, None]:
    sent = None
    while True:
        try:
            item = next(generator) if sent is None else generator.send(sent)
        except StopIteration:
            return
        sent = yield item


def _standard_exception(module: str, name: str) -> type[Exception] | None:
    """Return the exception class, if both sides have it. Those of unittest are left out: they could skip a test."""
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names or package == "unittest":
        return None
    kind = getattr(sys.modules.get(module), name, None)
    return kind if isinstance(kind, type) and issubclass(kind, Exception) else None


def _exception(kind: Any, arguments: tuple[Any, ...], message: str, attributes: dict[str, Any]) -> Exception:
    if not issubclass(kind, Exception):
        raise TypeError("only an Exception passes between the processes")
    error: Exception = kind.__new__(kind, *arguments)
    vars(error).update(attributes)
    if str(error) != message:
        error.args = (message,)
    return error


def _change_in_place(argument: Any, content: Any) -> None:
    if isinstance(argument, list | bytearray):
        argument[:] = content
    elif isinstance(argument, dict | set):
        argument.clear()
        argument.update(content)
    elif type(argument).__name__ == "ndarray" and argument.flags.writeable:
        argument[...] = content
