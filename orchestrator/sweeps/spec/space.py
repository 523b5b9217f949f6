"""A study's search space. Each key has a list of choices or a range, and may be conditional on other keys (`when`)."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from components.errors import ConfigError, did_you_mean
from components.utils.bounds import Positive
from orchestrator.config.build import construct
from orchestrator.config.override_text import override_text
from orchestrator.sweeps.spec.axes import MAX_RUNS, Point

if TYPE_CHECKING:
    from optuna import Trial

MAX_KEYS = 100

_FORMS = "Write a list such as [8, 16], or a range such as {low: 1e-6, high: 1e-4, log: true}."


@dataclass(frozen=True)
class Parameter:
    """One searched key. A range is an integer range if its bounds and its step are written as integers."""

    choices: list[Any] | None = None
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False
    step: Positive | None = None
    when: dict[str, Any] = field(default_factory=dict)

    @property
    def is_integer(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int) and not (self.step or 0) % 1

    def applies(self, point: Point) -> bool:
        return all(key in point and point[key] in _listed(values) for key, values in self.when.items())

    def values(self) -> list[Any] | None:
        """Returns every value, up to one more than a grid may have, or None for a continuous range."""
        if self.choices or not (self.step or self.is_integer):
            return self.choices
        low, high, step = (Decimal(str(number)) for number in (self.low, self.high, self.step or 1))
        kind = int if self.is_integer else float
        return [kind(low + index * step) for index in range(min(int((high - low) / step), MAX_RUNS) + 1)]

    def edges(self) -> list[Any]:
        return self.choices or [bound if self.is_integer else float(bound or 0) for bound in (self.low, self.high)]

    def allows(self, value: Any) -> bool:
        if self.choices:
            return value in self.choices
        is_number = type(value) is int or (type(value) is float and (bool(self.step) or not self.is_integer))
        if not (is_number and self.low <= value <= self.high):
            return False
        return not self.step or not (Fraction(str(value)) - Fraction(str(self.low))) % Fraction(str(self.step))

    def suggest(self, trial: "Trial", key: str) -> Any:
        if self.choices:
            stored = list(map(storable, self.choices))
            return self.choices[stored.index(trial.suggest_categorical(key, stored))]
        low, high = self.edges()
        if self.is_integer:
            return trial.suggest_int(key, low, high, step=int(self.step or 1), log=self.log)
        value = trial.suggest_float(key, low, high, step=self.step, log=self.log)
        return float(f"{value:.12g}")  # 0.3, not 0.30000000000000004.


@dataclass(frozen=True)
class Space:
    parameters: dict[str, Parameter]

    @classmethod
    def read(cls, written: Mapping[Any, Any]) -> "Space":
        parameters: dict[str, Parameter] = {}
        for key, form in _keys(written):
            if not isinstance(form, list | dict):
                raise ConfigError(
                    f"sweep.space.{key} is {override_text(form)}. {_FORMS} A fixed value goes into `base`."
                )
            values = {"choices": form} if isinstance(form, list) else form
            parameter = construct(Parameter, values, f"sweep.space.{key}")
            if problem := _problem(parameter) or _condition_problem(parameter, parameters):
                raise ConfigError(f"sweep.space.{key} {problem}")
            parameters[key] = parameter
            if len(parameters) > MAX_KEYS:
                raise ConfigError(f"sweep.space has over {MAX_KEYS} keys. Search fewer at once.")
        if not parameters:
            raise ConfigError(f"sweep.space is empty. Name a key to search, such as optim.lr. {_FORMS}")
        if fixed := [key for key in parameters if key in ("seed", "run_dir", "hardware", "eval.test")]:
            raise ConfigError(f"sweep.space.{fixed[0]} cannot be searched: a study sets it itself. Take it out.")
        return cls(parameters)

    def suggest(self, trial: "Trial") -> Point:
        """Samples a point.

        Optuna keeps the values that a trial already has, so a repeated call gives the same point.
        """
        point: Point = {}
        for key, parameter in self.parameters.items():
            if parameter.applies(point):
                point[key] = parameter.suggest(trial, key)
        return point

    def grid(self) -> list[Point]:
        found: list[Point] = [{}]
        for key, parameter in self.parameters.items():
            if (values := parameter.values()) is None:
                raise ConfigError(
                    f"sweep.space.{key} is a continuous range, which a grid cannot list. Give it a step or a list."
                )
            if sum(len(values) if parameter.applies(point) else 1 for point in found) > MAX_RUNS:
                raise ConfigError(f"sweep.space has over {MAX_RUNS:,} points. Use sampler tpe or random.")
            found = [
                point | more
                for point in found
                for more in ([{key: value} for value in values] if parameter.applies(point) else [{}])
            ]
        return found

    def edges(self) -> list[Point]:
        """Returns a few points that together include every choice and both ends of every range."""
        count = max(len(parameter.edges()) for parameter in self.parameters.values())
        found = [self._nth(index, {}) for index in range(count)]
        for key, parameter in self.parameters.items():
            held, needed = {override_text(point[key]) for point in found if key in point}, self._needed_for(key)
            found += [
                self._nth(n, needed) for n, value in enumerate(parameter.edges()) if override_text(value) not in held
            ]
        return found

    def _nth(self, index: int, fixed: Point) -> Point:
        point: Point = {}
        for key, parameter in self.parameters.items():
            if parameter.applies(point):
                point[key] = fixed.get(key, parameter.edges()[index % len(parameter.edges())])
        return point

    def _needed_for(self, key: str) -> Point:
        """Returns values of other keys under which `key` applies. Conditions name only earlier keys."""
        needed: Point = {}
        for other, parameter in reversed(self.parameters.items()):
            if other == key or other in needed:
                needed = {name: _listed(values)[0] for name, values in parameter.when.items()} | needed
        return needed


def storable(value: Any) -> Any:
    """Converts a list or a dict to text, because Optuna stores only scalar choices."""
    return override_text(value) if isinstance(value, list | dict) else value


def _listed(values: Any) -> Sequence[Any]:
    return values if isinstance(values, list) else [values]


def _keys(written: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each dotted key with its choices or range, so that `optim: {lr: [1, 2]}` means `optim.lr: [1, 2]`."""
    for name, form in written.items():
        is_section = isinstance(form, dict) and form and not form.keys() & Parameter.__annotations__.keys()
        if is_section and all(isinstance(item, list | dict) for item in form.values()):
            yield from _keys(form, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", form


def _problem(parameter: Parameter) -> str:
    low, high, step = parameter.low, parameter.high, parameter.step
    if parameter.choices is not None:
        if (low, high, step, parameter.log) != (None, None, None, False):
            return f"has both choices and a range. {_FORMS}"
        if len(set(map(override_text, parameter.choices))) < len(parameter.choices):
            return "names a choice twice. Take one out."
        return "" if parameter.choices else f"has no choices. {_FORMS}"
    if low is None or high is None:
        return f"needs both low and high. {_FORMS}"
    if low >= high:
        return f"has low={low}, which is not below high={high}. Swap or correct them."
    if not math.isfinite((high - low) / (step or 1)):
        return "has a range that is too wide to compute with. Narrow it."
    if parameter.log and (low <= 0 or step):
        return "has log: true, which needs low above 0 and no step."
    if step and not math.isclose((high - low) / step, round((high - low) / step)):
        return f"does not get from {low} to {high} in steps of {step:g}. Change the step or a bound."
    return ""


def _condition_problem(parameter: Parameter, earlier: Mapping[str, Parameter]) -> str:
    for key, values in parameter.when.items():
        if key not in earlier:
            return f"depends on {key}, which has to come before it in the space. {did_you_mean(key, earlier)}"
        if never := [value for value in _listed(values) if not earlier[key].allows(value)]:
            return f"applies when {key} is {override_text(never[0])}, which it never is. Name one of its values."
        if not _listed(values):
            return f"applies for no value of {key}. Name one."
    return ""
