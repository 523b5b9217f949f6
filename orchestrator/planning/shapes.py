"""The shapes of all models that a job loads."""

import functools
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
from components.roles import RoleSpec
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
class RoleShape:
    """One of `models`."""

    name: str
    shape: Shape
    role: RoleSpec
    spec: ModelSpec


@dataclass(frozen=True)
class Shapes:
    policy: Shape
    teacher: Shape | None = None
    critic: Shape | None = None
    """The critic's shape, if the critic is a separate model."""
    frozen: tuple[FrozenModel, ...] = ()
    roles: tuple[RoleShape, ...] = ()

    @classmethod
    def of(cls, job: Job) -> "Shapes":
        shapes = {key: _shape(spec, key) for key, spec in models_in_update(job).items()}
        policy = shapes["model.path"]
        critic = shapes.get("algo.critic.path", policy) if _has_own_critic(job) else None
        frozen = []
        for found in job.components():
            if isinstance(found, RewardModelSpec):
                spec = ModelSpec(found.path, trust_remote_code=found.trust_remote_code)
                frozen.append(FrozenModel(_shape(spec, "reward.model.path"), found.device))
            elif isinstance(found, Judge) and found.model and not found.url:
                spec = ModelSpec(found.model, trust_remote_code=found.trust_remote_code)
                frozen.append(FrozenModel(_shape(spec, "judge.model"), found.device))
            elif isinstance(found, Rast):
                specs = (replace(job.model, path=path, revision=None) for path in (found.trained_path, found.base_path))
                frozen += [FrozenModel(_shape(spec, "decoder")) for spec in specs]
        roles = tuple(
            RoleShape(name, shapes[f"models.{name}.path"], role, role.model_spec(job.model))
            for name, role in job.models.items()
        )
        return cls(policy, shapes.get("algo.teacher.path"), critic, tuple(frozen), roles)


def models_in_update(job: Job) -> dict[str, ModelSpec]:
    """Returns the policy, `models`, and any teacher or critic with a path of its own, by the key of that path."""
    algo, specs = job.algo, {"model.path": job.model}
    if job.needs(Need.TEACHER):
        specs["algo.teacher.path"] = replace(job.model, path=str(algo.teacher.path), revision=algo.teacher.revision)
    if _has_own_critic(job) and (path := getattr(algo.critic, "path", None)):
        specs["algo.critic.path"] = replace(job.model, path=path, revision=None)
    return specs | {f"models.{name}.path": role.model_spec(job.model) for name, role in job.models.items()}


def _has_own_critic(job: Job) -> bool:
    return job.algo.has_critic and isinstance(job.algo.critic, OwnModel) and not job.trains_reward_model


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
