"""The numbers and switches of a config, typed. `conf/config.yaml` has their defaults, and this their bounds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le, Lt, MinLen

from components.envs.base import Limits
from components.errors import ConfigError
from components.models.spec import ModelSpec
from components.utils.bounds import Count, NonNegative, Positive, PositiveInt, Share
from components.utils.fast_path import FastPath
from components.utils.line_breaks import with_line_breaks
from components.utils.schedules import Schedule
from orchestrator.config.eval_sets import EvalSet, check_set_names
from orchestrator.config.hardware import Hardware

_COLDEST = 1e-3
Decay = Annotated[float, Ge(0), Lt(1)]
TopP = Annotated[float, Gt(0), Le(1)]
StopText = Annotated[str, MinLen(1)]


@dataclass(frozen=True)
class Batch:
    prompts: PositiveInt
    samples: PositiveInt
    updates: PositiveInt
    max_tokens: PositiveInt | None
    epochs: PositiveInt = 1

    def __post_init__(self) -> None:
        if self.updates > self.prompts * self.samples:
            raise ConfigError(
                f"batch.updates={self.updates} leaves some updates with nothing to train on: a batch has only "
                f"{self.prompts * self.samples} episodes. Lower it, or raise batch.prompts."
            )

    def micro_batch_tokens(self, device_type: str, longest_prompt: int = 0) -> int:
        """By default a prompt comes on top, or a long one would leave no room for the responses that share it."""
        return self.max_tokens or longest_prompt + (512 if device_type == "cpu" else 8192)


@dataclass(frozen=True)
class Sampling:
    max_tokens: PositiveInt
    temperature: NonNegative
    top_p: TopP = 1.0
    top_k: PositiveInt | None = None
    stop: StopText | Sequence[StopText] = ()

    def __post_init__(self) -> None:
        strings = [self.stop] if isinstance(self.stop, str) else self.stop
        object.__setattr__(self, "stop", tuple(map(with_line_breaks, strings)))
        if self.temperature < _COLDEST:
            raise ConfigError(
                f"sampling.temperature={self.temperature:g} makes all samples of a prompt the same, "
                "so nothing can be learned. For greedy evaluation, set eval.temperature=0."
            )
        if self.top_k == 1:
            raise ConfigError("sampling.top_k=1 makes all samples of a prompt the same, so nothing can be learned.")

    @property
    def is_truncated(self) -> bool:
        return self.top_p < 1 or self.top_k is not None


@dataclass(frozen=True)
class Optim:
    lr: NonNegative
    betas: tuple[Decay, Decay]
    eps: Positive
    weight_decay: NonNegative
    warmup: Count
    schedule: Schedule
    final_lr_share: Share
    max_grad_norm: Positive | None


@dataclass(frozen=True)
class Eval:
    every: Count
    problems: PositiveInt | None
    samples: PositiveInt
    max_tokens: PositiveInt | None
    temperature: NonNegative
    top_p: TopP
    top_k: PositiveInt | None
    split: Literal["auto", "test", "validation", "train", "all"]
    test: bool
    kl: bool
    profile: bool
    generate: bool
    keep: Literal["correct", "best"] | None
    sets: dict[str, EvalSet] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_set_names(self.sets)
        most = max([self.samples, *(each.samples or 1 for each in self.sets.values())])
        if self.kl and (self.temperature == 0 or self.top_p < 1 or self.top_k):
            raise ConfigError(
                "eval.kl needs samples of the whole policy. Drop eval.top_p, eval.top_k and greedy decoding."
            )
        if 0 < self.temperature < _COLDEST:
            raise ConfigError(
                f"eval.temperature={self.temperature:g} is too near 0. For greedy evaluation, set it to 0."
            )
        if self.temperature == 0 and most > 1:
            raise ConfigError(
                f"eval.temperature=0 gives the same answer each time, so eval.samples={most} measures nothing "
                "more. Set eval.samples=1, or raise eval.temperature."
            )


@dataclass(frozen=True)
class Checkpointing:
    every: Count
    keep_last: PositiveInt
    keep_best: bool
    dir: str | None


@dataclass(frozen=True)
class Log:
    rollouts: Count | None
    tokens: bool = True


@dataclass(frozen=True)
class Guard:
    patience: PositiveInt
    max_gap: Positive | None
    max_unscored: Share
    max_idle: PositiveInt
    max_score_time: Positive | None
    check_reward: Count
    check_engine: bool
    check_memory: bool


@dataclass(frozen=True)
class Tracking:
    enabled: bool
    uri: str | None
    experiment: str

    def __post_init__(self) -> None:
        if self.uri and re.search(r"://[^/]*:[^/]*@", self.uri):
            raise ConfigError(
                "tracking.uri holds a password, which would be stored with the run. Put the address in the "
                "MLFLOW_TRACKING_URI variable instead, or the password in MLFLOW_TRACKING_PASSWORD."
            )


@dataclass(frozen=True)
class Settings:
    """The numbers and switches of a config. Nothing in them changes while a run goes on."""

    steps: PositiveInt
    token_budget: PositiveInt | None
    seed: Count
    run_dir: str | None
    batch: Batch
    sampling: Sampling
    episode: Limits
    optim: Optim
    eval: Eval
    checkpoint: Checkpointing
    log: Log
    guard: Guard
    fast_path: FastPath
    tracking: Tracking
    model: ModelSpec
    hardware: Hardware

    def progress(self, step: int, tokens: float) -> float:
        """The share of the run that is done after that step, with so many tokens generated. At 1 it ends."""
        return min(1.0, max(step / self.steps, tokens / self.token_budget if self.token_budget else 0))

    @property
    def eval_max_tokens(self) -> int:
        return self.eval.max_tokens or self.sampling.max_tokens
