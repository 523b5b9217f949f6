"""The losses that `Trainer.forward_backward` can compute, from a model's outputs for a micro-batch."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from components.algorithm import Algorithm
from components.losses.base import TokenStats
from components.models.logprobs import TokenOutputs
from components.types import POLICY, Source
from components.types.model_names import ROLE_PREFIX
from components.types.needs import OLD_LOGPROBS, OLD_VALUES, HiddenStatistic, Key, Need, Of, Old, Prepared, Statistic
from orchestrator.config.job import MAIN
from orchestrator.trainer.channel import sendable
from orchestrator.trainer.samples import OutputGradients, TrainingSample

_FIXED = (Need.REFERENCE, Need.REFERENCE_MEAN, Need.TEACHER, Need.RETURNS)


@sendable
@dataclass(frozen=True)
class LossSums:
    """What the metrics are made of. The sums of micro-batches and of ranks add up."""

    loss: float = 0.0
    trained_tokens: int = 0
    gap: float = 0.0
    """The distance between the sampler's log-probabilities and the policy's, over the `compared_tokens`."""
    compared_tokens: int = 0
    metrics: Mapping[str, float] = field(default_factory=dict)
    """For each metric of the loss terms, its sum over the tokens."""
    weighted: Mapping[str, float] = field(default_factory=dict)
    """The same for those that are weighted as the loss is."""
    expert_use: np.ndarray | float = 0.0
    """Of a model with experts, `Routing.use` over the `trained_tokens`."""

    def __add__(self, other: "LossSums") -> "LossSums":
        metrics, weighted = Counter(self.metrics), Counter(self.weighted)
        metrics.update(other.metrics)
        weighted.update(other.weighted)
        return LossSums(
            self.loss + other.loss,
            self.trained_tokens + other.trained_tokens,
            self.gap + other.gap,
            self.compared_tokens + other.compared_tokens,
            dict(metrics),
            dict(weighted),
            self.expert_use + other.expert_use,
        )


@sendable
@dataclass(frozen=True)
class LossCall:
    """Names the loss of one optimiser step, so that each rank can build it from its own copy of the algorithm."""

    algorithm: str
    """A key of `Job.algorithms`."""
    step: int
    seed: int
    on_policy: bool
    """Whether the weights are still those that sampled, so that the present outputs are also the old ones."""

    @property
    def model(self) -> str:
        """The model that is trained."""
        return self.algorithm if self.algorithm.startswith(ROLE_PREFIX) else POLICY


@dataclass(frozen=True)
class AlgorithmLoss:
    algo: Algorithm
    call: LossCall

    @functools.cached_property
    def wanted(self) -> list[Key]:
        """The outputs that are computed anew in each micro-batch."""
        needs = self.algo.loss_needs
        kinds = Statistic | HiddenStatistic | Of
        live = [need for need in needs if isinstance(need, kinds) or need in (Need.LOGPROBS, Need.VALUES)]
        return list(dict.fromkeys([*live, *(old.of for old in self._same_as_now)]))

    @functools.cached_property
    def fixed_needs(self) -> list[Key]:
        """What has to be computed before the batch's first optimiser step."""
        fixed = (need for need in self.algo.loss_needs if isinstance(need, Old | Prepared) or need in _FIXED)
        return [need for need in fixed if need not in self._same_as_now]

    @functools.cached_property
    def _same_as_now(self) -> list[Old]:
        olds = [need for need in self.algo.loss_needs if isinstance(need, Old) and need != OLD_VALUES]
        return olds if self.call.on_policy else []

    def __call__(self, samples: Sequence[TrainingSample], outputs: TokenOutputs) -> tuple[Tensor, LossSums]:
        tokens = self._token_stats(samples, outputs)
        term = self.algo.objective(tokens)
        loss = (term.values * tokens.weights).sum()
        # The gap and the count of trained tokens are the same whether or not samples without a gradient are skipped.
        has_gradient = torch.tensor([sample.has_gradient for sample in samples], device=loss.device)
        gap = (tokens.old_logprobs - tokens.sampler_logprobs).abs()[has_gradient[tokens.episode]]
        return loss, LossSums(
            loss=loss.item(),
            trained_tokens=len(gap),
            gap=gap.sum().item(),
            compared_tokens=sum(each.length for each in samples if each.has_gradient and each.source == Source.SAMPLED),
            metrics={name: values.detach().sum().item() for name, values in term.metrics.items()},
            weighted={name: (each.detach() * tokens.weights).sum().item() for name, each in term.weighted.items()},
        )

    def _token_stats(self, samples: Sequence[TrainingSample], outputs: TokenOutputs) -> TokenStats:
        logprobs = outputs[Need.LOGPROBS]
        device = logprobs.device
        measured = outputs | {old: outputs[old.of].detach() for old in self._same_as_now}
        for index, need in enumerate(self.fixed_needs):
            measured[need] = joined([sample.fixed[index] for sample in samples], device)
        episode = torch.from_numpy(np.repeat(np.arange(len(samples)), [each.length for each in samples])).to(device)
        facts = [(each.group, each.succeeded, each.success_rate, each.weight) for each in samples]
        group, succeeded, success_rate, weights = logprobs.new_tensor(facts)[episode].unbind(dim=1)
        sources = [(each.source == Source.BORROWED, each.source in (Source.ADOPTED, Source.GIVEN)) for each in samples]
        borrowed, unsampled = torch.tensor(sources, device=device)[episode].unbind(dim=1)
        old, sampler = measured[OLD_LOGPROBS], joined([sample.sampler_logprobs for sample in samples], device)
        measured[OLD_LOGPROBS] = sampler.where(borrowed, old)
        return TokenStats(
            logprobs=logprobs,
            old_logprobs=measured[OLD_LOGPROBS],
            sampler_logprobs=old.where(unsampled, sampler),
            advantages=joined([sample.advantages for sample in samples], device),
            episode=episode,
            group=group.long(),
            succeeded=succeeded.bool(),
            success_rate=success_rate,
            weights=weights,
            measured=measured,
            step=self.call.step,
            seed=self.call.seed,
        )


@sendable
@dataclass(frozen=True)
class LinearLoss:
    """Outputs times the gradients that the controller has found for them, which carries those on to the weights."""

    wanted: Sequence[Key]
    model: str = POLICY

    def __call__(self, samples: Sequence[OutputGradients], outputs: TokenOutputs) -> tuple[Tensor, LossSums]:
        products = [
            (outputs[key] * joined([sample.gradients[index] for sample in samples], outputs[key].device)).sum()
            for index, key in enumerate(self.wanted)
        ]
        return torch.stack(products).sum(), LossSums()


def metric_prefix(model: str) -> str:
    """What the names of the metrics of `models.NAME` begin with."""
    return f"{model.replace('.', '/', 1)}/"


def observe_step(algorithms: Mapping[str, Algorithm], metrics: Mapping[str, float], episodes: int) -> None:
    """Let each algorithm that has had an update adapt to its own metrics. `episodes` are the policy's."""
    if episodes:
        algorithms[MAIN].observe(metrics, episodes)
    for model in (name for name in algorithms if name.startswith(ROLE_PREFIX)):
        prefix = metric_prefix(model)
        if own := {name.removeprefix(prefix): value for name, value in metrics.items() if name.startswith(prefix)}:
            algorithms[model].loss.observe(own)


def expert_use(samples: Sequence[TrainingSample | OutputGradients], by_sample: Tensor) -> LossSums:
    """Samples without a gradient never count, so that skipping them changes no metric."""
    counted = [number for number, sample in enumerate(samples) if sample.has_gradient]
    return LossSums(expert_use=by_sample[counted].double().sum(dim=0).cpu().numpy())


def joined(arrays: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """The arrays of several samples as one float32 tensor."""
    return torch.from_numpy(np.concatenate(arrays)).to(device, torch.float32)
