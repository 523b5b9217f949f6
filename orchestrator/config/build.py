"""Builds objects from config data, checking each value against the annotation of the argument that it fills."""

import dataclasses
import difflib
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from components.errors import BatonError, ConfigError, did_you_mean
from orchestrator.config.foreign_keys import foreign_advice
from orchestrator.config.targets import accepted_keys, locate
from orchestrator.config.variables import with_variables
from orchestrator.keys import flatten

T = TypeVar("T")
_RULES = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True, arbitrary_types_allowed=True)


def build(node: Any, key: str = "") -> Any:
    """A `_target_` that is a class becomes an instance, and a function a partial. Other data stays as it is."""
    if isinstance(node, list):
        return [build(item, f"{key}.{index}") for index, item in enumerate(node)]
    if not isinstance(node, Mapping):
        return node
    if "_target_" not in node:
        return {name: build(item, _join(key, name)) for name, item in node.items()}
    values = dict(node)
    return construct(locate(values.pop("_target_"), _join(key, "_target_")), values, key)


def construct(target: Callable[..., T], values: Mapping[str, Any], key: str = "") -> T:
    """Call `target` with checked `values`. Every problem is reported at once."""
    parameters = accepted_keys(target)
    takes_any = any(item.kind is item.VAR_KEYWORD for item in inspect.signature(target).parameters.values())
    is_users = not getattr(target, "__module__", "").startswith(("components.", "orchestrator."))
    problems, arguments = [], {}
    for name, given in values.items():
        try:
            value = with_variables(given, _join(key, name), is_users=is_users) if _reads_variables(key) else given
            if name in parameters:
                arguments[name] = _checked(annotation_of(target, parameters[name]), value, _join(key, name))
            elif takes_any:
                arguments[name] = build(value, _join(key, name))
            else:
                raise _unknown_key(key, name, given, parameters, values)
        except BatonError as error:
            problems.append(str(error))
    if inspect.isclass(target):
        required = [name for name, item in parameters.items() if item.default is item.empty]
        problems += [f"{_join(key, name)} is not set." for name in required if name not in values]
    if problems:
        raise ConfigError("\n".join(problems))
    if inspect.isabstract(target):
        missing = ", ".join(sorted(target.__abstractmethods__))  # type: ignore[attr-defined]
        raise ConfigError(f"{key}: {target.__name__} has to define {missing}.")
    return typing.cast(T, target(**arguments) if inspect.isclass(target) else functools.partial(target, **arguments))


def _reads_variables(key: str) -> bool:
    """Whether `env:NAME` is read at this key. Each section reads its own, and a sweep passes them on to its runs."""
    return key not in ("", "sweep")


def _join(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)


def annotation_of(target: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"value": parameter.annotation})
    try:
        namespace = vars(sys.modules[target.__module__])
        return typing.get_type_hints(holder, namespace, include_extras=True)["value"]
    except (NameError, KeyError, AttributeError):  # Imported for type checkers only.
        return Any


def _checked(annotation: Any, value: Any, key: str) -> Any:
    if value == "???":
        raise ConfigError(f"{key} is not set. Add {key}=VALUE.")
    is_component = isinstance(value, Mapping) and "_target_" in value
    if typing.get_origin(annotation) is dict and isinstance(value, Mapping):
        kind, *others = typing.get_args(item := typing.get_args(annotation)[1]) or [item]
        if others in ([], [type(None)]) and (inspect.isabstract(kind) or dataclasses.is_dataclass(kind)):
            kept = {name: each for name, each in value.items() if each is not None}  # null takes one out.
            return {name: _checked(kind, each, _join(key, name)) for name, each in kept.items()}
    if isinstance(annotation, types.UnionType) and isinstance(value, Mapping):
        kind, *others = typing.get_args(annotation)
        if others == [type(None)] and dataclasses.is_dataclass(kind):
            return _checked(kind, value, key)
    if inspect.isabstract(annotation):
        component = build(value, key)
        if isinstance(component, annotation):
            return component
        if is_component:
            raise ConfigError(f"{key}: {value['_target_']} has to be a subclass of {annotation.__name__}.")
        raise ConfigError(f"{key} is a config group. Choose from it with {key.replace('.', '/')}=NAME; see `list`.")
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        if is_component:
            return build(value, key)
        if isinstance(value, Mapping):
            return construct(annotation, value, key)
        keys = ", ".join(f"{key}.{name}" for name in accepted_keys(annotation))
        raise ConfigError(f"{key} is a section, not a value. Its keys are {keys}.")
    built = build(value, key)
    return built if annotation is Any else _validated(annotation, built, key)


def _validated(annotation: Any, value: Any, key: str) -> Any:
    if typing.get_origin(annotation) is Literal and value not in typing.get_args(annotation):
        raise ConfigError(f"{key} cannot be {value}. {did_you_mean(str(value), map(str, typing.get_args(annotation)))}")
    try:
        checked = _adapter(annotation).validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(item["msg"].removeprefix("Input ").split(", unable")[0] for item in error.errors())
        shown = "null" if value is None else repr(value)
        raise ConfigError(f"{key} is {shown}, but it {', or '.join(reasons)}.") from None
    if isinstance(value, bool) and not isinstance(checked, bool):
        raise ConfigError(f"{key} is {str(value).lower()}, but it should be a number.")
    return checked


@functools.cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    # Wrapped, because pydantic takes no config beside a bare dataclass or TypedDict.
    return TypeAdapter(typing.Annotated[annotation, None], config=_RULES)


def _unknown_key(key: str, name: str, value: Any, known: Mapping[str, Any], siblings: Mapping[str, Any]) -> ConfigError:
    typed = next(flatten({_join(key, name): value}))[0]
    if advice := foreign_advice(typed):
        return ConfigError(advice)
    if key == "optimizer":
        own = "".join(f", and optimizer.{item}" for item in known)
        return ConfigError(
            f"There is no key {typed}. Did you mean optim.{name}? This optimiser has the optim keys{own}."
        )
    keys = [_join(key, item) for item in known]
    keys += [_join(key, item) for item, _ in flatten({item: siblings[item] for item in known if item in siblings})]
    leaf = typed.rpartition(".")[2]
    same_leaf = [item for item in keys if item.rpartition(".")[2] == leaf]
    same_leaf = [item for item in same_leaf if item.count(".") == min(each.count(".") for each in same_leaf)]
    near_name = [_join(key, item) for item in difflib.get_close_matches(str(name), known, n=1)]
    near = same_leaf or near_name or difflib.get_close_matches(typed, keys, n=1, cutoff=0.8)
    if near:
        return ConfigError(f"There is no key {typed}. Did you mean {' or '.join(dict.fromkeys(near))}?")
    own = "" if key else f" For a key of your own, write +{typed}=VALUE."
    return ConfigError(f"There is no key {typed}. {key or 'The config'} has: {', '.join(known) or 'no keys'}.{own}")
