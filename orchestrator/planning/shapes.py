"""The shapes of all models that a job loads."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml
from transformers import AutoConfig

from components.critics.spec import OwnModel
from components.engines.decoders import Rast
from components.errors import ConfigError
from components.judges.base import Judge
from components.judges.spec import RewardModelSpec
from components.models.loading import load_config
from components.models.shape import Shape
from components.models.spec import ModelSpec
from components.types.needs import Need
from orchestrator.config import catalogue
from orchestrator.config.job import Job


@dataclass(frozen=True)
class FrozenModel:
    """A local judge, a reward model, or a model that guides decoding."""

    shape: Shape
    device: str | None = None
    """The device that holds the model, or None for the rank's own device."""


@dataclass(frozen=True)
class Shapes:
    policy: Shape
    teacher: Shape | None = None
    critic: Shape | None = None
    """The critic's shape, if the critic is a separate model."""
    frozen: tuple[FrozenModel, ...] = ()

    @classmethod
    def of(cls, job: Job) -> "Shapes":
        def other(key: str, path: str, revision: str | None = None) -> Shape:
            return _shape(replace(job.model, path=path, revision=revision), key)

        policy, algo = _shape(job.model, "model.path"), job.algo
        teacher = critic = None
        if job.needs(Need.TEACHER):
            teacher = other("algo.teacher.path", str(algo.teacher.path), algo.teacher.revision)
        if algo.has_critic and isinstance(algo.critic, OwnModel) and not job.trains_reward_model:
            critic = other("algo.critic.path", algo.critic.path) if algo.critic.path else policy
        frozen = []
        for found in _descendants(job, set()):
            if isinstance(found, RewardModelSpec):
                spec = ModelSpec(found.path, trust_remote_code=found.trust_remote_code)
                frozen.append(FrozenModel(_shape(spec, "reward.model.path"), found.device))
            elif isinstance(found, Judge) and found.model and not found.url:
                spec = ModelSpec(found.model, trust_remote_code=found.trust_remote_code)
                frozen.append(FrozenModel(_shape(spec, "judge.model"), found.device))
            elif isinstance(found, Rast):
                frozen += [FrozenModel(other("decoder", path)) for path in (found.trained_path, found.base_path)]
        return cls(policy, teacher, critic, tuple(frozen))


def config_of(spec: ModelSpec) -> Any:
    """Returns a model's Hugging Face config. A preset's config ships with Baton, so it needs no network."""
    if spec.path in _preset_shapes() and not spec.revision:
        return AutoConfig.for_model(**_preset_shapes()[spec.path])
    return load_config(spec)


def _shape(spec: ModelSpec, key: str) -> Shape:
    try:
        return Shape.of(config_of(spec), trust_remote_code=spec.trust_remote_code)
    except ConfigError as error:
        raise ConfigError(str(error).replace("model.path", key)) from None


@functools.cache
def _preset_shapes() -> dict[str, dict[str, Any]]:
    return dict(yaml.safe_load((catalogue.shipped("conf") / "model" / "_shapes.yaml").read_bytes()))


def _descendants(value: object, seen: set[int]) -> Iterator[object]:
    """Yields every Baton component in a job at any depth, such as the judge in one part of a summed reward."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, dict):
        children = list(value.values())
    elif type(value).__module__.startswith(("components.", "orchestrator.")):
        yield value
        children = list(getattr(value, "__dict__", {}).values())
    else:
        children = []
    for child in children:
        yield from _descendants(child, seen)
