"""Optuna's samplers and pruners, as a sweep names them."""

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
    """Each trial has its own seed. With one for the study, a resumed driver would draw the first trials again.

    With a `point`, it gives that.
    """
    name, options = tuning.sampler_choice
    seed = {"seed": derive_seed(tuning.sampler_seed, "trial", trial) % 2**32}
    chosen: samplers.BaseSampler
    if name == "tpe":
        # The liar keeps trials that run at the same time apart.
        chosen = _made("sampler", samplers.TPESampler, seed | {"constant_liar": True}, options)
    elif name == "nsga2":
        chosen = _made("sampler", samplers.NSGAIISampler, seed | {"population_size": 10}, options)
    else:
        chosen = _made("sampler", samplers.RandomSampler, seed, options)
    if point is None and trial >= len(tuning.fixed_points):
        return chosen
    fixed = {key: storable(value) for key, value in (tuning.fixed_points[trial] if point is None else point).items()}
    return _made("sampler", samplers.PartialFixedSampler, {"fixed_params": fixed, "base_sampler": chosen}, {})


def pruner(tuning: TuningSpec, first_report: int, steps: int) -> pruners.BasePruner:
    name, options = tuning.pruner_choice
    if name == "median":
        # Without a warm-up, a trial that starts slowly is lost at its first evaluation.
        defaults = {"n_startup_trials": 4, "n_warmup_steps": math.ceil(steps * _WARMUP_SHARE)}
        return _made("pruner", pruners.MedianPruner, defaults, options)
    if name == "hyperband":
        resources = {"min_resource": min(first_report, steps), "max_resource": steps}
        return _made("pruner", pruners.HyperbandPruner, resources, options)
    return _made("pruner", pruners.NopPruner, {}, options)


def check_options(tuning: TuningSpec) -> None:
    sampler(tuning, 0)
    pruner(tuning, 1, 1)


def _made(key: str, kind: Callable[..., T], ours: Mapping[str, Any], options: Mapping[str, Any]) -> T:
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
            return kind(**{**ours, **options})
        except (TypeError, ValueError) as error:
            raise ConfigError(f"sweep.{key}: {error}") from None
