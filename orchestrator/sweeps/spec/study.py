"""The specs of the two kinds of study, with the checked keys of a sweep's file. `docs/sweeps.md` explains the keys."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar

from annotated_types import Le

from components.errors import ConfigError, did_you_mean
from components.utils.bounds import Count, Positive, PositiveInt
from orchestrator.config.build import construct
from orchestrator.config.compose import Composed
from orchestrator.config.overrides import key_of
from orchestrator.keys import flatten
from orchestrator.sweeps.spec.axes import Point, label
from orchestrator.sweeps.spec.base import SweepSpec
from orchestrator.sweeps.spec.objectives import Objective, read_objectives
from orchestrator.sweeps.spec.request import AS_GIVEN, Request
from orchestrator.sweeps.spec.space import Space

_FIRST_FINAL_SEED = 1000
MAX_SEEDS, MAX_ROUNDS = 1000, 100


@dataclass(frozen=True, kw_only=True)
class _Study:
    space: dict[Any, Any]
    objective: str | list[str] | dict[str, str] = "eval/pass_at_1"
    parallel: PositiveInt | None = 4
    kind: ClassVar[str] = "study"

    @cached_property
    def search_space(self) -> Space:
        return Space.read(self.space)

    @cached_property
    def objectives(self) -> list[Objective]:
        return read_objectives(self.objective)

    def check(self, configs: Mapping[str, Composed]) -> None:
        for objective, composed in itertools.product(self.objectives, configs.values()):
            objective.check(composed.config)


@dataclass(frozen=True, kw_only=True)
class TuningSpec(_Study):
    """A hyperparameter search with Optuna."""

    sampler: str | dict[str, Any] = "tpe"
    pruner: str | dict[str, Any] | None = "auto"
    trials: PositiveInt | None = None
    gpu_hours: Positive | None = None
    seeds: Annotated[PositiveInt, Le(MAX_SEEDS)] | list[Count] = 1
    final_seeds: Annotated[Count, Le(MAX_SEEDS)] | list[Count] = 3
    first: list[dict[str, Any]] = field(default_factory=list)
    sampler_seed: Count = 0

    def __post_init__(self) -> None:
        if self.sampler_choice[0] != "grid" and not (self.trials or self.gpu_hours):
            raise ConfigError("The sweep has no budget. Give it `trials`, `gpu_hours` or both.")
        if self.pruner_choice[0] != "none" and len(self.objectives) > 1:
            raise ConfigError("Optuna cannot prune by several objectives at once. Set pruner: none.")
        if not self.tuning_seeds:
            raise ConfigError("sweep.seeds is empty. Give a number of seeds, or list them.")
        if len({*self.tuning_seeds, *self.final_seed_list}) < len(self.tuning_seeds) + len(self.final_seed_list):
            raise ConfigError(
                "A seed comes twice in sweep.seeds and sweep.final_seeds. A winner partly wins by luck with the seeds "
                "that it was tuned on, so it has to be scored on others."
            )
        for key, value in (item for point in self.first for item in point.items()):
            if key not in (parameters := self.search_space.parameters):
                raise ConfigError(f"sweep.first sets {key}, which is not in the space. {did_you_mean(key, parameters)}")
            if not parameters[key].allows(value):
                raise ConfigError(f"sweep.first has {label({key: value})}, which lies outside the space. Widen that.")
        if self.first and self.sampler_choice[0] == "grid":
            raise ConfigError("A grid tries every point anyway. Take sweep.first out, or choose another sampler.")

    @cached_property
    def sampler_choice(self) -> tuple[str, dict[str, Any]]:
        return _choice("sampler", self.sampler, ("tpe", "random", "grid", "nsga2"))

    @cached_property
    def pruner_choice(self) -> tuple[str, dict[str, Any]]:
        if self.pruner == "auto":
            return "median" if len(self.objectives) == 1 and self.sampler_choice[0] != "grid" else "none", {}
        return _choice("pruner", self.pruner or "none", ("median", "hyperband", "none"))

    @cached_property
    def fixed_points(self) -> list[Point]:
        """The points of the first trials, in order: those of `first`, or every point of a grid."""
        return self.search_space.grid() if self.sampler_choice[0] == "grid" else self.first

    @property
    def max_trials(self) -> int | None:
        if self.sampler_choice[0] == "grid":
            return min(len(self.fixed_points), self.trials or len(self.fixed_points))
        return self.trials

    @property
    def tuning_seeds(self) -> list[int]:
        return self.seeds if isinstance(self.seeds, list) else list(range(self.seeds))

    @property
    def final_seed_list(self) -> list[int]:
        if isinstance(self.final_seeds, list):
            return self.final_seeds
        return list(range(_FIRST_FINAL_SEED, _FIRST_FINAL_SEED + self.final_seeds))

    def points(self) -> list[Point]:
        return self.fixed_points[: self.max_trials] if self.sampler_choice[0] == "grid" else self.search_space.edges()

    def check(self, configs: Mapping[str, Composed]) -> None:
        super().check(configs)
        if self.final_seed_list and any(each.config["data"].get("test_size") == 0 for each in configs.values()):
            raise ConfigError(
                "The winner is scored on the test split, and data.test_size=0 leaves none. "
                "Raise that, or set sweep.final_seeds=0."
            )

    def describe(self) -> str:
        budgets = [
            self.max_trials and f"{self.max_trials} trials",
            self.gpu_hours and f"{self.gpu_hours:g} GPU-hours",
        ]
        aims = " and ".join(f"{objective.direction} {objective.metric}" for objective in self.objectives)
        budget, keys = " or ".join(map(str, filter(None, budgets))), ", ".join(self.search_space.parameters)
        return (
            f"A study of {budget} over {keys}, "
            f"to {aims} (sampler {self.sampler_choice[0]}, pruner {self.pruner_choice[0]})."
        )


@dataclass(frozen=True, kw_only=True)
class AdaptiveSpec(_Study):
    """A comparison of methods that adds seeds in rounds until AdaStop has decided between them."""

    seeds_per_round: Annotated[PositiveInt, Le(MAX_SEEDS)] = 4
    max_rounds: Annotated[PositiveInt, Le(MAX_ROUNDS)] = 4
    alpha: Positive = 0.05

    def __post_init__(self) -> None:
        from components.statistics.adastop import check_settings

        if len(self.objectives) > 1:
            raise ConfigError("Adaptive seeds decide by one objective. Keep one.")
        check_settings(self.seeds_per_round, self.max_rounds, self.alpha, len(self.points()))

    def points(self) -> list[Point]:
        return [{key: value for key, value in point.items() if value != AS_GIVEN} for point in self.search_space.grid()]

    def methods(self, configs: Mapping[str, Composed]) -> dict[str, tuple[Point, Point]]:
        """Returns, by label, the values that each method sets, and those values with `_given_` resolved."""
        found: dict[str, tuple[Point, Point]] = {}
        for written, point in zip(self.search_space.grid(), self.points(), strict=True):
            composed = configs[label(point)]
            given = dict(flatten(composed.config)) | composed.choices
            for key in map(key_of, composed.overrides):
                if key.endswith("._target_"):  # Label the user's class by its name, not by the preset's.
                    given[key.removesuffix("._target_")] = given[key]
            shown = {key: given.get(key) if value == AS_GIVEN else value for key, value in written.items()}
            if label(shown) in found:
                raise ConfigError(
                    f"Both the experiment and its control are {label(shown)}. Give the experiment another."
                )
            found[label(shown)] = point, shown
        return found

    def check(self, configs: Mapping[str, Composed]) -> None:
        super().check(configs)
        self.methods(configs)

    def describe(self) -> str:
        return (
            f"Adaptive seeds for {len(self.points())} methods, by {self.objectives[0].metric}: "
            f"up to {self.max_rounds} rounds of {self.seeds_per_round} seeds each."
        )


def study_spec(request: Request) -> SweepSpec:
    """Checks the content of a study's file, and returns the spec of its `type`."""
    settings = dict(request.sweep or {})
    types = {"optuna": TuningSpec, "adastop": AdaptiveSpec}
    if (name := str(settings.pop("type", "optuna"))) not in types:
        raise ConfigError(f"sweep.type cannot be {name}. {did_you_mean(name, types)}")
    if _holds_target(settings):  # `construct` would build it.
        raise ConfigError("In a sweep, write `_target_` as the end of a dotted key, as in reward._target_: [a.f, a.g].")
    study: TuningSpec | AdaptiveSpec = construct(types[name], settings, "sweep")
    for key in map(key_of, request.overrides):
        if key == "seed":
            raise ConfigError(
                "A study chooses its runs' seeds. Take `seed` out; see sweep.seeds and sweep.sampler_seed."
            )
        if (parameter := study.search_space.parameters.get(key)) and AS_GIVEN not in (parameter.choices or []):
            raise ConfigError(f"{key} is set, and also searched. Take it out, or narrow it: sweep.space.{key}=[a,b].")
    if name != "adastop" and any(AS_GIVEN in (each.choices or []) for each in study.search_space.parameters.values()):
        raise ConfigError(f"{AS_GIVEN} is for `type: adastop`. Name the value itself.")
    return study


def _holds_target(value: Any) -> bool:
    if isinstance(value, dict):
        return "_target_" in value or any(map(_holds_target, value.values()))
    return isinstance(value, list) and any(map(_holds_target, value))


def _choice(key: str, written: str | dict[str, Any], known: tuple[str, ...]) -> tuple[str, dict[str, Any]]:
    """Returns the name of the sampler or pruner, and the options for Optuna's class."""
    options = dict(written) if isinstance(written, dict) else {"name": written}
    name = str(options.pop("name", known[0])).lower().replace("-", "").replace("nsgaii", "nsga2")
    if name not in known:
        raise ConfigError(f"sweep.{key} cannot be {name}. {did_you_mean(name, known)}")
    return name, options
