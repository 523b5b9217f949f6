"""The gradient that one objective adds to one optimiser step."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from components.algorithm import Algorithm
from components.batching import Sample
from components.losses.base import TokenStats
from components.models.logprobs import TokenOutputs
from components.types import Episode, Source
from components.types.needs import OLD_LOGPROBS, OLD_VALUES, Key, Need, Of, Old, Prepared, Statistic
from orchestrator.training.passes import Passes

Backward = Callable[[Tensor], None]
COMPARED_TOKENS, WEIGHTED = "tokens whose gap counts", "weighted "
_FIXED = (Need.REFERENCE, Need.REFERENCE_MEAN, Need.TEACHER, Need.RETURNS)


@dataclasses.dataclass
class Gradient:
    passes: Passes
    algo: Algorithm
    samples: list[Sample]
    step: int
    seed: int
    on_policy: bool
    """The first update meets the weights that sampled, so what it reads now is also the old."""

    def __post_init__(self) -> None:
        self._learners, self._skips = self.passes.learners, self.passes.job.fast_path.skip_zero_advantage
        self.episodes, self.tokens = len(self.samples), sum(sample.episode.length for sample in self.samples)
        needs = self.algo.loss_needs
        self._at_once = Need.WHOLE_STEP in needs or Need.WHOLE_GROUPS in needs
        olds = [need for need in needs if isinstance(need, Old) and need != OLD_VALUES]
        self._copied = olds if self.on_policy else []
        live = [need for need in needs if isinstance(need, Statistic | Of) or need in (Need.LOGPROBS, Need.VALUES)]
        self._live: list[Key] = list(dict.fromkeys([*live, *(old.of for old in self._copied)]))
        self._by_group = Need.GROUPS_TOGETHER in needs
        fixed = (need for need in needs if isinstance(need, Old | Prepared) or need in _FIXED)
        self._fixed = [need for need in fixed if need not in self._copied]
        ratio_is_one = self.on_policy and all(sample.episode.source != Source.BORROWED for sample in self.samples)
        trained = self.samples
        if not (self._at_once or self._by_group) and self.algo.vanishes_without_advantage(on_policy=ratio_is_one):
            # One is always computed, so that the gap to the sampler is measured in every step.
            trained = [sample for sample in self.samples if sample.advantages.any()] or self.samples[:1]
        # The gap and the count of trained tokens cover these whether or not the others are skipped.
        self._trained = set(trained)
        self._only_measured: list[Sample] = []
        if self._skips:
            if not self.algo.metrics_vanish_too:
                self._only_measured = [sample for sample in self.samples if sample not in self._trained]
            self.samples = trained

    def measure(self) -> None:
        """Call before the batch's first optimiser step."""
        self.passes.measure(_episodes([*self.samples, *self._only_measured]), self._fixed)

    def accumulate(self, backward: Backward | None) -> Counter[str]:
        """Add this rank's part of the gradient, unless there is no `backward`, and return its sums for the metrics."""
        if self._at_once:
            return self._accumulate_at_once(backward)
        sums = self._accumulate_in_batches(self.samples, backward)
        if self._only_measured:
            with torch.no_grad():
                sums.update(self._accumulate_in_batches(self._only_measured, None))
        return sums

    def _accumulate_in_batches(self, samples: Sequence[Sample], backward: Backward | None) -> Counter[str]:
        sums: Counter[str] = Counter()
        for batch in self.passes.plan(samples, by_group=self._by_group):
            self.passes.ranks.stop_if_asked()
            if batch:
                loss, own = self._loss(batch, self._learners.read(_episodes(batch), self._live))
                if backward:
                    backward(loss)
                sums.update(own if batch[0].weight else {})
        return sums

    def _accumulate_at_once(self, backward: Backward | None) -> Counter[str]:
        """The loss is taken once, on readings without a graph. A second pass takes their gradients to the weights."""
        found = self.passes.run(_episodes(self.samples), lambda episodes: self._learners.read(episodes, self._live))
        leaves = {key: self._joined([each[key] for each in found]).requires_grad_() for key in self._live}
        loss, sums = self._loss(self.samples, leaves)
        own = Counter(sums if self.passes.ranks.leads else {})
        if not backward:
            return own
        loss.backward()
        lengths = [sample.episode.length for sample in self.samples]
        parts = {key: leaf.grad.split(lengths) for key, leaf in leaves.items() if leaf.grad is not None}
        pushes = {sample: {key: parts[key][row] for key in parts} for row, sample in enumerate(self.samples)}
        pushed = [sample for sample, push in pushes.items() if not self._skips or any(map(torch.any, push.values()))]
        for batch in self.passes.plan(pushed) if pushed else ():
            self.passes.ranks.stop_if_asked()
            if batch:
                readings = self._learners.read(_episodes(batch), list(parts))
                ours = {
                    key: torch.cat([pushes[each][key] for each in batch]) if batch[0].weight else 0 for key in parts
                }
                backward(torch.stack([(readings[key] * push).sum() for key, push in ours.items()]).sum())
        return own

    def _loss(self, samples: Sequence[Sample], readings: TokenOutputs) -> tuple[Tensor, dict[str, float]]:
        tokens = self._tokens(samples, readings)
        term = self.algo.objective(tokens)
        loss = (term.values * tokens.weights).sum()
        is_trained = [sample in self._trained for sample in samples]
        gap = (tokens.old_logprobs - tokens.sampler_logprobs).abs()
        gap = gap[torch.tensor(is_trained, device=gap.device)[tokens.episode]]
        sums = {name: values.detach().sum().item() for name, values in term.metrics.items()}
        sums |= {WEIGHTED + name: (each.detach() * tokens.weights).sum().item() for name, each in term.weighted.items()}
        trained = _episodes(list(itertools.compress(samples, is_trained)))
        sums[COMPARED_TOKENS] = sum(episode.length for episode in trained if episode.source == Source.SAMPLED)
        return loss, sums | {"optim/loss": loss.item(), "policy/gap": gap.sum().item(), "tokens/trained": len(gap)}

    def _tokens(self, samples: Sequence[Sample], readings: TokenOutputs) -> TokenStats:
        episodes, logprobs = _episodes(samples), readings[Need.LOGPROBS]
        measured = readings | {old: readings[old.of].detach() for old in self._copied}
        measured |= {need: self._joined([episode.measured[need] for episode in episodes]) for need in self._fixed}
        episode = torch.from_numpy(np.repeat(np.arange(len(samples)), [each.length for each in episodes])).to(
            logprobs.device
        )
        facts = [(each.group, each.episode.score.succeeded, each.success_rate, each.weight) for each in samples]
        group, succeeded, success_rate, weights = logprobs.new_tensor(facts)[episode].unbind(dim=1)
        old, sampler = measured[OLD_LOGPROBS], sampler_logprobs(episodes, logprobs)
        sources = [(each.source == Source.BORROWED, each.source in (Source.ADOPTED, Source.GIVEN)) for each in episodes]
        borrowed, unsampled = torch.tensor(sources, device=logprobs.device)[episode].unbind(dim=1)
        measured[OLD_LOGPROBS] = sampler.where(borrowed, old)
        return TokenStats(
            logprobs=logprobs,
            old_logprobs=measured[OLD_LOGPROBS],
            sampler_logprobs=old.where(unsampled, sampler),
            advantages=self._joined([sample.advantages for sample in samples]),
            episode=episode,
            group=group.long(),
            succeeded=succeeded.bool(),
            success_rate=success_rate,
            weights=weights,
            measured=measured,
            step=self.step,
            seed=self.seed,
        )

    def _joined(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.concatenate(arrays)).to(self._learners.policy.device, torch.float32)


def sampler_logprobs(episodes: Sequence[Episode], like: Tensor) -> Tensor:
    return like.new_tensor([episode.logprobs[position] for episode in episodes for position in episode.sampled])


def _episodes(samples: Sequence[Sample]) -> list[Episode]:
    return [sample.episode for sample in samples]
