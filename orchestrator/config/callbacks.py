"""Builds a config's Lightning callbacks, and refuses those that cannot work in Baton's training loop.

Lightning is imported only if there is a callback, since that takes seconds.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from components.errors import ConfigError
from components.types import Task
from orchestrator.config.build import build
from orchestrator.config.targets import locate

if TYPE_CHECKING:
    from orchestrator.config.job import Job

_OWN_CHECKPOINTS = (
    "Baton writes its own checkpoints. Set checkpoint.every, checkpoint.keep_last or checkpoint.keep_best"
)
_AVERAGING = "Baton keeps no average of the trained weights. algo/reference=moving_average keeps one as the reference"
_REFUSED_CLASSES = {
    "Checkpoint": _OWN_CHECKPOINTS,
    "GradientAccumulationScheduler": "Baton accumulates gradients itself. Set batch.max_tokens or batch.updates",
    "StochasticWeightAveraging": _AVERAGING,
    "WeightAveraging": _AVERAGING,
    "BaseFinetuning": "the trained weights are fixed at the start. Set model.lora.rank to train fewer",
    "ModelPruning": "it would change weights that the engine and other ranks have copies of. Prune the exported model",
    "BatchSizeFinder": "memory use follows batch.max_tokens. The `plan` command finds a value that fits",
    "LearningRateFinder": "it needs Lightning's own optimiser loop. Try values with -m optim.lr=1e-6,1e-5",
    "BasePredictionWriter": "nothing is predicted. The `eval` command writes a model's responses",
    "ProgressBar": "Baton draws its own progress bar. Leave it out",
    "ThroughputMonitor": "a batch has no fixed size. Baton logs tokens/per_second and time/step",
}
"""By the name of a class in `lightning.pytorch.callbacks`, why neither it nor a subclass can work."""

_IN_THE_TRAINER = (
    "backward passes and optimiser steps run on the trainer's ranks, without Lightning. optim.max_grad_norm clips "
    "gradients, optim/grad_norm is logged, and algo/regularisers adds terms to the loss"
)
_REFUSED_HOOKS = {
    "on_before_backward": _IN_THE_TRAINER,
    "on_after_backward": _IN_THE_TRAINER,
    "on_before_optimizer_step": _IN_THE_TRAINER,
    "on_before_zero_grad": _IN_THE_TRAINER,
    "on_save_checkpoint": "Baton writes its own checkpoints (checkpoint.every). They include its state_dict()",
    "on_load_checkpoint": "Baton reads its own checkpoints. It calls load_state_dict() at a resume",
}
_GENERATED_METRICS = re.compile(r"eval/(pass_at_\d+|reward|length|truncated)")


def build_callbacks(section: Any) -> dict[str, Any]:
    """Returns the callbacks by name. An entry is a `_target_` with its arguments, a live object, or null for none."""
    if not isinstance(section, Mapping):
        raise ConfigError("callbacks holds callbacks by name: callbacks=[NAME], or callbacks.NAME._target_=mine.Class.")
    callbacks = {name: _built(node, f"callbacks.{name}") for name, node in section.items() if node is not None}
    reasons = [reason for name, each in callbacks.items() for reason in _refusals(each, f"callbacks.{name}")]
    if reasons := [*reasons, *_shared_state_keys(callbacks)]:
        raise ConfigError("\n".join(reasons))
    return callbacks


def early_stoppers(callbacks: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the `EarlyStopping` callbacks by name."""
    if not callbacks:
        return {}
    from lightning.pytorch.callbacks import EarlyStopping

    return {name: each for name, each in callbacks.items() if isinstance(each, EarlyStopping)}


def check_monitored_metrics(job: Job, validation: Sequence[Task] | None = None) -> None:
    """Refuse early stopping on a metric that cannot appear. `validation` is None until the data has been loaded."""
    generates = job.eval.generate and not job.trains_reward_model
    if validation is not None:
        generates = job.evaluates_by_generating(validation[: job.eval.problems])
    for name, callback in early_stoppers(job.callbacks).items():
        key, metric = f"callbacks.{name}", callback.monitor
        if not job.eval.every:
            problem = "it checks after each evaluation, and eval.every=0 turns those off. Set eval.every"
        elif validation is not None and not validation:
            problem = f"it checks after each evaluation, and {job.data.describe()} has no validation tasks"
        elif metric.startswith("test/"):
            problem = f"the test split is scored only after the last step. Set {key}.monitor to a metric under eval/"
        elif _GENERATED_METRICS.fullmatch(metric) and not generates:
            advice = f"{key}.monitor=eval/loss {key}.mode=min" if job.rollout.reads_rows else "eval.generate=true"
            problem = f"this run's evaluations score no generated responses. Set {advice}"
        elif metric == "eval/loss" and not job.rollout.reads_rows:
            advice = f"{key}.monitor=eval/pass_at_1 {key}.mode=max"
            problem = f"only a run on the data's own responses has a held-out loss. Set {advice}"
        else:
            continue
        raise ConfigError(f"{key} would never see {metric}: {problem}.")


def _built(node: Any, key: str) -> Any:
    from lightning.fabric.utilities.exceptions import MisconfigurationException
    from lightning.pytorch import Callback

    if isinstance(node, Mapping) and "_target_" in node:
        _refuse_class(locate(node["_target_"], f"{key}._target_"), key)  # Before its arguments are asked for.
    try:
        callback = build(node, key)
    except MisconfigurationException as error:
        raise ConfigError(f"{key}: {error}") from None
    if isinstance(callback, Callback):
        _refuse_class(type(callback), key)
        return callback
    if isinstance(node, Mapping) and "_target_" not in node:
        raise ConfigError(f"{key} has no _target_. Name a class there, or choose a preset with callbacks=[NAME].")
    given = node["_target_"] if isinstance(node, Mapping) else repr(node)
    advice = ""
    if any(base.__module__.startswith("pytorch_lightning") for base in type(callback).__mro__):
        advice = " Import it from lightning.pytorch, not from pytorch_lightning."
    raise ConfigError(f"{key} has to be a lightning.pytorch.Callback, and {given} is not.{advice}")


def _refuse_class(kind: Any, key: str) -> None:
    from lightning.pytorch import callbacks as stock

    for name, reason in _REFUSED_CLASSES.items():
        if isinstance(kind, type) and issubclass(kind, getattr(stock, name)):
            raise ConfigError(f"{key} ({kind.__name__}) cannot be used: {reason}.")


def _refusals(callback: Any, key: str) -> Iterator[str]:
    from lightning.pytorch import callbacks as stock

    label = f"{key} ({type(callback).__name__})"
    for hook, reason in _REFUSED_HOOKS.items():
        if _defines(callback, hook):
            yield f"{label} defines {hook}, which would never be called: {reason}."
    if (
        (isinstance(callback, stock.EarlyStopping) and callback._check_on_train_epoch_end)
        or (isinstance(callback, stock.Timer) and callback._interval == "epoch")
        or (isinstance(callback, stock.LearningRateMonitor) and callback.logging_interval == "epoch")
    ):
        yield f"{label} is set to act once per epoch, but all of a run's `steps` are one epoch. Keep its default."


def _shared_state_keys(callbacks: Mapping[str, Any]) -> Iterator[str]:
    first: dict[str, str] = {}
    for name, callback in callbacks.items():
        if _defines(callback, "state_dict") and first.setdefault(callback.state_key, name) != name:
            yield (
                f"callbacks.{first[callback.state_key]} and callbacks.{name} would save their states under one key, "
                f"{callback.state_key}. Give the class a `state_key` property that tells them apart."
            )


def _defines(callback: Any, method: str) -> bool:
    """Whether its class overrides the method, or the object has its own, as a `LambdaCallback` does."""
    from lightning.pytorch import Callback

    return method in vars(callback) or getattr(type(callback), method) is not getattr(Callback, method)
