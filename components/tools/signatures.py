"""A typed function's JSON schema, from its signature and docstring."""

import functools
import inspect
import re
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from components.errors import ConfigError

_SECTION = re.compile(r"^(?:(?:Args|Arguments|Parameters|Returns|Raises):$|:(?:param|returns?|raises)\b)", re.MULTILINE)
_MISTAKES_SHOWN = 5


@dataclass(frozen=True)
class Signature:
    name: str
    description: str
    parameters: Mapping[str, Any]
    """The JSON schema of the arguments."""

    @property
    def schema(self) -> dict[str, Any]:
        """The tool's JSON schema, in the form that chat templates take."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}

    @property
    def main_parameter(self) -> str | None:
        """The tool's one required parameter, or else its only one."""
        names = self.parameters.get("required") or list(self.parameters.get("properties", ()))
        return names[0] if len(names) == 1 else None

    def takes_text(self, parameter: str) -> bool:
        options = self._options(parameter)
        return any("string" in option.get("type", "string") for option in options if "$ref" not in option)

    def takes_null(self, parameter: str) -> bool:
        return any("null" in option.get("type", "") or option.get("nullable") for option in self._options(parameter))

    def _options(self, parameter: str) -> list[dict[str, Any]]:
        schema = self.parameters.get("properties", {}).get(parameter)
        return schema.get("anyOf", [schema]) if isinstance(schema, dict) else []


class TypedFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        fixed = function.keywords if isinstance(function, functools.partial) else {}
        function = function.func if isinstance(function, functools.partial) else function
        documentation = inspect.getdoc(function) or ""
        self._description = " ".join(_SECTION.split(documentation)[0].split())
        try:
            hints, fields = typing.get_type_hints(function, include_extras=True), {}
            for name, parameter in inspect.signature(function).parameters.items():
                if parameter.kind is parameter.POSITIONAL_ONLY:
                    raise TypeError(f"{name} cannot be given by name")
                if name not in fixed and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    notes: dict[str, Any] = {"description": about} if (about := _about(name, documentation)) else {}
                    # Under an alias, since a model has attributes of its own, such as `json` and `copy`.
                    typed = Annotated[hints.get(name, Any), Field(alias=name, **notes)]  # type: ignore[valid-type]
                    default = ... if parameter.default is parameter.empty else parameter.default
                    fields[f"argument_{name}"] = (typed, default)
            rules = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
            self._model = create_model("Arguments", __config__=rules, **fields)  # type: ignore[call-overload]
            self._parameters = self._model.model_json_schema(schema_generator=_Untitled)
        except (NameError, TypeError, ValueError, PydanticUserError) as error:
            cause = re.split(r"\. |\n", str(error))[0]
            raise ConfigError(
                f"{getattr(function, '__qualname__', function)} cannot be a tool: {cause}. "
                "Give it named parameters of types that JSON can hold, such as str, int, list[float] or a dataclass."
            ) from None
        del self._parameters["title"]

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def signature(self, name: str) -> Signature:
        return Signature(name, self._description, self._parameters)

    def checked(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Convert the arguments to the function's types. Raises `ValueError`, with a message for the policy."""
        try:
            values = self._model.model_validate(arguments)
        except ValidationError as error:
            mistakes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
            raise ValueError(" ".join(list(mistakes)[:_MISTAKES_SHOWN])) from None
        return {name.removeprefix("argument_"): value for name, value in values}


class _Untitled(GenerateJsonSchema):
    """Generates JSON schemas without titles, which only repeat names and would cost tokens in every prompt."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _about(parameter: str, documentation: str) -> str:
    """Return a parameter's description from a docstring in Google's or Sphinx's style."""
    start = rf"^(?P<indent> *)(?:(?<= ){parameter}(?: \(.*?\))?|:param (?:[^:\n]* )?{parameter}):"
    found = re.search(rf"{start}(?P<text>.*(?:\n(?P=indent) +.*)*)", documentation, re.MULTILINE)
    return " ".join(found["text"].split()) if found else ""
