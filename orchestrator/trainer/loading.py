"""Loading the models that a job needs besides the policy, and placing all of them on the ranks."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from components.models import origin
from components.models.hidden_matrices import hidden_weights
from components.models.loading import load_model
from components.models.policy import LogprobModel, Policy
from components.models.rotary import fix_long_rope
from components.models.spec import ModelSpec
from components.optimizers.spec import AdamW
from components.types import POLICY
from components.types.needs import Need
from components.utils.seeds import derive_seed
from orchestrator.config.job import Job
from orchestrator.console import warn
from orchestrator.trainer.devices import release_freed_memory
from orchestrator.trainer.models import CRITIC, REFERENCE, START, TEACHER, Model, TrailingModel, TrainedModel
from orchestrator.trainer.optimiser import Optimiser
from orchestrator.trainer.parallelism import Parallelism
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.setup import LoadedPolicy, other_model

Parameters = dict[str, tuple[dict[str, Any], float]]
"""By the name of an optimiser, its weights and its learning rate."""

_VALUE_STEP = 0.3
"""The most by which one optimiser step moves a value, at the value head's default learning rate."""


@dataclass(frozen=True)
class ModelLoader:
    job: Job
    loaded: LoadedPolicy
    ranks: Ranks
    resumed: bool
    """Whether the policy has a checkpoint's weights, and so no longer the starting ones."""

    def models(self, parallelism: Parallelism) -> dict[str, Model]:
        job, policy, tokenizer = self.job, self.loaded.policy, self.loaded.tokenizer
        frozen = self._frozen_models()
        critic = self._critic() if job.algo.has_critic else None
        for network in dict.fromkeys([policy, *(model.network for model in frozen.values()), critic]):
            if isinstance(network, Policy):
                fix_long_rope(network.model, self.loaded.prompt_limit + job.longest_response)
                parallelism.place(network)
                self.choose_attention(network)
        release_freed_memory()

        trained = functools.partial(self.trained, parallelism, tokenizer, job.optimizer)

        own = {POLICY: (policy.trainable(), job.optim.lr)}
        models: dict[str, Model] = {}
        if critic is policy:
            models[POLICY] = models[CRITIC] = trained(policy, own | self._value_head(policy))
        else:
            models[POLICY] = trained(policy, own)
        if critic and critic is not policy:
            body = {CRITIC: (critic.trainable(), job.algo.critic.own_lr or job.optim.lr)}
            models[CRITIC] = trained(critic, self._value_head(critic) | body)
        if REFERENCE in frozen and job.algo.reference.follows_policy:
            frozen[REFERENCE] = TrailingModel.of(policy, tokenizer, REFERENCE)
        return models | frozen

    def trained(
        self, parallelism: Parallelism, tokenizer: Any, method: AdamW, network: Policy, parameters: Parameters
    ) -> TrainedModel:
        """A placed model with its optimisers."""
        job, module = self.job, parallelism.for_training(network)
        fused, hidden = job.fast_path.fused_optimiser, hidden_weights(network.model)
        optimisers = {
            name: Optimiser(weights, replace(job.optim, lr=lr), self.ranks, fused=fused, method=method, hidden=hidden)
            for name, (weights, lr) in parameters.items()
        }
        return TrainedModel(network, tokenizer, module, optimisers)

    def starting_policy(self) -> Policy:
        """A model with the weights that the run started from, under any adapter."""
        policy = self.loaded.policy
        if not self.resumed or policy.adapter:
            return policy
        start = self.load(self.loaded.as_begun(self.job.model))
        origin.require(policy.origin, start.origin, self.job.model.path)
        return start

    def load(self, spec: ModelSpec) -> Policy:
        return Policy.load(
            spec, self.loaded.policy.dtype, self.job.seed, savings=self.job.fast_path, shard=self.loaded.shard
        )

    def load_other(self, key: str, path: str) -> Policy:
        """The model at the path that the config's `key` names."""
        return self.load(other_model(self.job, self.loaded, key, path)[0])

    def _frozen_models(self) -> dict[str, Model]:
        job, tokenizer, models = self.job, self.loaded.tokenizer, {}
        if job.needs(Need.REFERENCE):
            models[REFERENCE] = Model(self._reference(), tokenizer)
        if job.needs(Need.START) and REFERENCE in models and job.algo.reference.is_starting_policy:
            models[START] = models[REFERENCE]
        elif job.needs(Need.START):
            models[START] = Model(self.starting_policy().frozen(), tokenizer)
        if job.needs(Need.TEACHER):
            teacher, dtype = job.algo.teacher, self.loaded.policy.dtype
            spec, own_tokenizer = other_model(
                job, self.loaded, "algo.teacher.path", str(teacher.path), teacher.revision
            )
            network = Policy(load_model(spec, dtype, job.seed, self.loaded.shard), dtype, savings=job.fast_path)
            models[TEACHER] = Model(network.requires_grad_(False), own_tokenizer)
        return models

    def _reference(self) -> LogprobModel:
        reference = self.job.algo.reference
        start = self.loaded.policy if reference.follows_policy else self.starting_policy()
        return reference.create(start, lambda path: self.load_other("algo.reference.path", path))

    def _critic(self) -> Policy:
        """The model that has the value head, which may be the policy itself."""
        job, policy = self.job, self.loaded.policy
        if job.algo.loss.add_head(policy, derive_seed(job.seed, "score head")):
            return policy

        def load(path: str | None) -> Policy:
            if not path:
                return self.load(job.model)
            spec, _ = other_model(job, self.loaded, "algo.critic.path", path)
            return self.load(replace(spec, lora=job.model.lora, quantize=job.model.quantize))

        return job.algo.critic.create(policy, load, job.algo.value_loss.outputs)

    def _value_head(self, critic: Policy) -> Parameters:
        return {"value_head": head_parameters(critic, self.job.algo.critic.head_lr)}

    def choose_attention(self, network: Policy) -> None:
        if self.ranks.device.type == "cuda" and network.savings.sparse_attention and network.savings.flex_attention:
            network.use_flex(warn)  # On every rank: a kernel may fail at a shape that only one of them meets.


def head_parameters(network: Policy, lr: float | None) -> tuple[dict[str, Any], float]:
    head = network.value_head
    return dict(head.named_parameters()), lr or _VALUE_STEP / head.in_features
