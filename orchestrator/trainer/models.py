"""A rank's models by name. A method says which it needs, and only those are loaded."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from components.models.logprobs import TokenOutputs
from components.models.policy import LogprobModel, ModelInput, Policy
from components.models.sharding import local
from components.types import POLICY
from components.types.needs import Key, Need, Of, Old
from orchestrator.trainer.optimiser import Optimiser

REFERENCE, START, TEACHER, CRITIC = "reference", "start", "teacher", "critic"
_FROZEN = {Need.REFERENCE: REFERENCE, Need.START: START, Need.TEACHER: TEACHER}


def reference_of(model: str) -> str:
    """The name of a trained model's reference."""
    return REFERENCE if model == POLICY else f"{model}.{REFERENCE}"


def source_of(need: Key, trained: str = POLICY) -> tuple[str, Key]:
    """The name of the model that gives a need of the `trained` model's algorithm, and which of its outputs it is."""
    frozen = _FROZEN | {Need.REFERENCE: reference_of(trained)}
    critic = CRITIC if trained == POLICY else trained
    if isinstance(need, Old):
        return (critic, need) if need.of is Need.VALUES else (trained, need.of)
    if isinstance(need, Of):
        return frozen[need.model], need.statistic
    if isinstance(need, Need) and need in frozen:
        return frozen[need], Need.LOGPROBS
    return critic if need is Need.VALUES else trained, need


def is_hinted(need: Key) -> bool:
    return isinstance(need, Of) and need.hinted


@dataclass(frozen=True, eq=False)
class Model:
    """A model that is not trained."""

    network: LogprobModel
    tokenizer: Any

    def outputs(self, inputs: Sequence[ModelInput], wanted: Sequence[Key]) -> TokenOutputs:
        """For each key a tensor with an entry for each sampled token, input after input."""
        with torch.no_grad(), self.in_use():
            return {key: self.network(inputs, key) for key in wanted}

    def in_use(self) -> AbstractContextManager[None]:
        """Around several passes in a row, for a model that takes time to get ready."""
        return nullcontext()

    def saved(self) -> Mapping[str, Mapping[str, Tensor]]:
        """The tensors that a checkpoint keeps of it, in named sets."""
        return {}


@dataclass(frozen=True, eq=False)
class TrainedModel(Model):
    network: Policy
    module: nn.Module
    """The network as it is called when gradients are wanted, which may be inside DDP."""
    optimisers: Mapping[str, Optimiser]

    def outputs(self, inputs: Sequence[ModelInput], wanted: Sequence[Key]) -> TokenOutputs:
        if not torch.is_grad_enabled():
            return self.network.outputs(inputs, wanted)
        return dict(zip(wanted, self.module(inputs, wanted), strict=True))

    def saved(self) -> Mapping[str, Mapping[str, Tensor]]:
        """The policy's own weights are not among them: those are saved as a Hugging Face model."""
        return {
            name: each.state() if name == POLICY else {**each.parameters, **each.state()}
            for name, each in self.optimisers.items()
        }


@dataclass(frozen=True, eq=False)
class TrailingModel(Model):
    """A copy of a model's trained weights that moves towards them. They take those weights' place for a pass."""

    network: Policy
    weights: Mapping[str, Tensor]
    name: str = REFERENCE
    _users: list[None] = field(default_factory=list)

    @classmethod
    def of(cls, network: Policy, tokenizer: Any, name: str, *, with_head: bool = False) -> "TrailingModel":
        live = network.trainable() | (_head_weights(network) if with_head else {})
        return cls(network, tokenizer, {key: weight.detach().clone() for key, weight in live.items()}, name)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if not self._users:
            self._swap()
        self._users.append(None)
        try:
            yield
        finally:
            self._users.pop()
            if not self._users:
                self._swap()

    def pull(self, share: float) -> None:
        for name, live in self._live().items():
            local(self.weights[name]).lerp_(local(live), share)

    def saved(self) -> Mapping[str, Mapping[str, Tensor]]:
        return {self.name: self.weights}

    def _live(self) -> dict[str, Tensor]:
        live = self.network.trainable() | _head_weights(self.network)
        return {name: live[name] for name in self.weights}

    def _swap(self) -> None:
        for name, weight in self._live().items():
            held, live = local(self.weights[name]), local(weight)
            aside = live.clone()
            live.copy_(held)
            held.copy_(aside)


def _head_weights(network: Policy) -> dict[str, nn.Parameter]:
    return dict(network.value_head.named_parameters("value_head")) if hasattr(network, "value_head") else {}


def by_model(models: Mapping[str, Model], needs: Sequence[Key], trained: str = POLICY) -> dict[str, dict[Key, Key]]:
    """For each model that has to run, its output for each need. Two names for one model share a pass.

    The trained ones come last, since a trailing model changes their weights in place for its own pass.
    """
    passes: dict[str, dict[Key, Key]] = {}
    for need in needs:
        name, key = source_of(need, trained)
        first_name = next(other for other, model in models.items() if model is models[name])
        passes.setdefault(first_name, {})[need] = key
    return dict(sorted(passes.items(), key=lambda item: isinstance(models[item[0]], TrainedModel)))
