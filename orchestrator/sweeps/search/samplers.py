"""Builds the Optuna sampler and pruner that a study's file names."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from optuna import pruners, samplers

from components.errors import ConfigError, did_you_mean
from components.utils.seeds import derive_seed
from orchestrator.sweeps.spec.axes import Point
from orchestrator.sweeps.spec.space import storable
from orchestrator.sweeps.spec.study import TuningSpec

T = TypeVar("T")
_WARMUP_SHARE = 1 / 3


def sampler(tuning: TuningSpec, trial: int, point: Point | None = None) -> samplers.BaseSampler:
    """Builds the sampler for one trial. If `point` is given, the sampler returns those values.

    Each trial has its own seed. With one seed for the study, a resumed driver would draw the first trials again.
    """
    name, options = tuning.sampler_choice
    seed = {"seed": derive_seed(tuning.sampler_seed, "trial", trial) % 2**32}
    chosen: samplers.BaseSampler
    if name == "tpe":
        # `constant_liar` keeps concurrent trials from sampling the same region.
        chosen = _build("sampler", samplers.TPESampler, seed | {"constant_liar": True}, options)
    elif name == "nsga2":
        chosen = _build("sampler", samplers.NSGAIISampler, seed | {"population_size": 10}, options)
    else:
        chosen = _build("sampler", samplers.RandomSampler, seed, options)
    if point is None and trial >= len(tuning.fixed_points):
        return chosen
    fixed = {key: storable(value) for key, value in (tuning.fixed_points[trial] if point is None else point).items()}
    return _build("sampler", samplers.PartialFixedSampler, {"fixed_params": fixed, "base_sampler": chosen}, {})


def pruner(tuning: TuningSpec, first_report: int, steps: int) -> pruners.BasePruner:
    name, options = tuning.pruner_choice
    if name == "median":
        # Without a warm-up, a trial that starts slowly is pruned at its first evaluation.
        defaults = {"n_startup_trials": 4, "n_warmup_steps": math.ceil(steps * _WARMUP_SHARE)}
        return _build("pruner", pruners.MedianPruner, defaults, options)
    if name == "hyperband":
        resources = {"min_resource": min(first_report, steps), "max_resource": steps}
        return _build("pruner", pruners.HyperbandPruner, resources, options)
    return _build("pruner", pruners.NopPruner, {}, options)


def check_options(tuning: TuningSpec) -> None:
    sampler(tuning, 0)
    pruner(tuning, 1, 1)


def _build(key: str, kind: Callable[..., T], defaults: Mapping[str, Any], options: Mapping[str, Any]) -> T:
    known = inspect.signature(kind).parameters
    for name, value in options.items():
        if name not in known or name == "seed":
            advice = "Set sweep.sampler_seed." if name == "seed" else did_you_mean(name, known)
            raise ConfigError(f"Optuna's {kind.__name__} takes no sweep.{key}.{name} here. {advice}")
        if isinstance(known[name].default, int | float) and not isinstance(value, int | float):
            raise ConfigError(f"sweep.{key}.{name} is {value!r}, but it should be like {known[name].default}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Optuna calls some of these experimental.
        try:
            return kind(**{**defaults, **options})
        except (TypeError, ValueError) as error:
            raise ConfigError(f"sweep.{key}: {error}") from None
