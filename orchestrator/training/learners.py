"""The models of an update and their optimisers: the policy, and any reference, teacher and critic."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from components.critics.spec import OwnModel, ValueHead
from components.losses.reward_models import RewardModelLoss
from components.models import origin
from components.models.heads import CriticHead, ScoreHead
from components.models.loading import load_model
from components.models.logprobs import TokenOutputs
from components.models.policy import LogprobModel, Policy
from components.models.sharding import local
from components.models.spec import ModelSpec
from components.regularisers.reference import Following, Frozen
from components.types import Episode
from components.types.needs import Key, Need, Of
from components.utils.seeds import derive_seed
from orchestrator.config.job import Job
from orchestrator.console import warn
from orchestrator.training.optimiser import Optimiser
from orchestrator.training.parts import Parts, other_model, starting_engine

_VALUE_STEP = 0.3


class Learners:
    """Loads and places them. On a resume the policy has the checkpoint's weights, and `saved` is yet to be filled."""

    def __init__(self, job: Job, parts: Parts, *, resumed: bool) -> None:
        self._job, self._parts = job, parts
        self.policy = parts.policy
        self.sharded = job.hardware.is_sharded(parts.ranks.size)
        self._following = job.algo.reference if isinstance(job.algo.reference, Following) else None
        self._reference = self._load_reference(resumed) if job.needs(Need.REFERENCE) else None
        self.start = self._load_start(resumed) if job.needs(Need.START) else None
        if job.needs(Need.START_SAMPLES):
            parts.sampler.start_engine = starting_engine(self._starting_policy(resumed), parts)
        self.teacher = self._load_teacher() if job.needs(Need.TEACHER) else None
        self._critic = self._load_critic() if job.algo.has_critic else None
        for model in dict.fromkeys((self.policy, self._reference, self.start, self.teacher, self._critic)):
            if isinstance(model, Policy):
                self._place(model)
        self.optimiser = self._optimiser(self.policy.trainable(), job.optim.lr)
        self.critic_optimisers = self._critic_optimisers(self._critic) if self._critic else {}
        trained = self.policy.trainable() if self._following and self._reference else {}
        self._reference_weights = {name: weight.detach().clone() for name, weight in trained.items()}

    @property
    def optimisers(self) -> list[Optimiser]:
        return [self.optimiser, *self.critic_optimisers.values()]

    def read(self, episodes: Sequence[Episode], wanted: Collection[Key]) -> TokenOutputs:
        """From the models that are trained and, for an `Of`, from another."""
        readings: TokenOutputs = {}
        for key in (key for key in wanted if isinstance(key, Of)):  # First: a moving reference borrows the weights.
            other = self.reference() if key.model is Need.REFERENCE else nullcontext(self.teacher)
            with torch.no_grad(), other as model:
                assert model
                readings[key] = model(episodes, key.statistic)
        return readings | self._read_trained(episodes, [key for key in wanted if key not in readings])

    def _read_trained(self, episodes: Sequence[Episode], wanted: Collection[Key]) -> TokenOutputs:
        if not self._critic or self._critic is self.policy or Need.VALUES not in wanted:
            return self.policy.outputs(episodes, wanted)
        others = [key for key in wanted if key is not Need.VALUES]
        return (self.policy.outputs(episodes, others) if others else {}) | self._critic.outputs(episodes, [Need.VALUES])

    @contextmanager
    def reference(self) -> Iterator[LogprobModel]:
        assert self._reference
        self._swap_reference()
        try:
            yield self._reference
        finally:
            self._swap_reference()

    def after_step(self, step: int) -> None:
        following = self._following if self._reference else None
        pull = following.pull(step) if following else 0.0
        for name, weight in self._reference_weights.items() if pull else ():
            local(weight).lerp_(local(self.optimiser.parameters[name]), pull)
        if self._job.algo.restarts_optimiser or (following and pull and following.restarts_optimiser):
            self.optimiser.restart()

    def saved(self) -> dict[str, dict[str, Tensor]]:
        """By the name of its files, all that a checkpoint holds of them besides the policy's weights."""
        critics = {name: {**each.parameters, **each.state()} for name, each in self.critic_optimisers.items()}
        files = {"optimiser": self.optimiser.state(), "reference": self._reference_weights, **critics}
        return {name: tensors for name, tensors in files.items() if tensors}

    def _swap_reference(self) -> None:
        for name, weight in self._reference_weights.items():
            held, live = local(weight), local(self.optimiser.parameters[name])
            aside = live.clone()
            live.copy_(held)
            held.copy_(aside)

    def _load(self, spec: ModelSpec) -> Policy:
        return Policy.load(spec, self.policy.dtype, self._job.seed, savings=self._job.fast_path)

    def _starting_policy(self, resumed: bool) -> Policy:
        """With the starting weights, under any adapter."""
        if not resumed or self.policy.adapter:
            return self.policy
        start = self._load(self._job.model)
        origin.require(self.policy.origin, start.origin, self._job.model.path)
        return start

    def _load_start(self, resumed: bool) -> LogprobModel:
        if self._reference and isinstance(self._job.algo.reference, Frozen):
            return self._reference
        return self._starting_policy(resumed).frozen()

    def _load_reference(self, resumed: bool) -> LogprobModel:
        start = self.policy if self._following else self._starting_policy(resumed)
        return self._job.algo.reference.create(start, lambda path: self._load(self._other("reference", path)))

    def _load_teacher(self) -> Policy:
        teacher, dtype = self._job.algo.teacher, self.policy.dtype
        spec = self._other("teacher", str(teacher.path), teacher.revision)
        return Policy(load_model(spec, dtype, self._job.seed), dtype, savings=self._job.fast_path).requires_grad_(False)

    def _load_critic(self) -> Policy:
        spec, critic, loss = self._job.algo.critic, self.policy, self._job.algo.loss
        if isinstance(loss, RewardModelLoss):
            seed = derive_seed(self._job.seed, "score head")
            critic.add_value_head(lambda width: ScoreHead(width, loss.outputs, seed, unit=loss.unit_rows))
            return critic
        if isinstance(spec, OwnModel):
            model = self._job.model
            critic = self._load(
                dataclasses.replace(self._other("critic", spec.path), lora=model.lora) if spec.path else model
            )
            if critic.model.get_output_embeddings().weight is not critic.model.get_input_embeddings().weight:
                critic.model.get_output_embeddings().requires_grad_(False)
        critic.add_value_head(lambda width: CriticHead(width, self._job.algo.value_loss.outputs))
        if isinstance(spec, ValueHead) and spec.detached:
            critic.value_head.register_forward_pre_hook(lambda head, inputs: inputs[0].detach())
        return critic

    def _other(self, role: str, path: str, revision: str | None = None) -> ModelSpec:
        return other_model(self._job, self._parts, f"algo.{role}.path", path, revision)

    def _place(self, model: Policy) -> None:
        device = self._parts.device
        model.place(device, sharded=self.sharded, offload=self._job.hardware.offload)
        if device.type == "cuda" and model.savings.sparse_attention and model.savings.flex_attention:
            model.use_flex(warn)  # On every rank: a kernel may fail at a shape that only one of them meets.

    def _critic_optimisers(self, critic: Policy) -> dict[str, Optimiser]:
        spec, head = self._job.algo.critic, critic.value_head
        found = {
            "value_head": self._optimiser(dict(head.named_parameters()), spec.head_lr or _VALUE_STEP / head.in_features)
        }
        if isinstance(spec, OwnModel) and critic is not self.policy:
            found["critic"] = self._optimiser(critic.trainable(), spec.lr or self._job.optim.lr)
        return found

    def _optimiser(self, parameters: dict[str, Any], lr: float) -> Optimiser:
        settings, fused = dataclasses.replace(self._job.optim, lr=lr), self._job.fast_path.fused_optimiser
        return Optimiser(parameters, settings, self._parts.ranks, sharded=self.sharded, fused=fused)
