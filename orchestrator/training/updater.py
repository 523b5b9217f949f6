"""The update: from scored groups to advantages, and from those to new weights."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Sequence

import torch

from components.advantages.base import Advantages, on_tokens
from components.batching import Sample, split_into_updates
from components.losses.imitation import Imitation
from components.rollouts.base import AuxiliaryBatch, Sampler
from components.types import Episode, Group, Source
from components.types.needs import OLD_LOGPROBS
from components.utils.seeds import derive_seed
from orchestrator.config.job import Job
from orchestrator.training.gradient import COMPARED_TOKENS, WEIGHTED, Backward, Gradient, sampler_logprobs
from orchestrator.training.learners import Learners
from orchestrator.training.passes import Passes
from orchestrator.training.ranks import Ranks
from orchestrator.training.stop import Stopped


class Updater:
    def __init__(self, job: Job, learners: Learners, ranks: Ranks, sampler: Sampler) -> None:
        self._sampler = sampler
        self.learners = learners
        self._job, self._ranks, self.passes = job, ranks, Passes(job, learners, ranks)

    def advantages(self, groups: Sequence[Group]) -> Advantages:
        self.passes.measure([episode for group in groups for episode in group.scored], self._job.algo.advantage_needs)
        self._job.algo.loss.prepare([group for group in groups if group.scored], self._sampler)
        return self._job.algo.advantages(groups)

    @torch.no_grad()
    def assess(self, groups: Sequence[Group]) -> dict[str, float]:
        """The loss and its metrics on held-out groups, as one batch that changes nothing."""
        for samples in self._split(groups, self.advantages(groups), 1):
            gradient = Gradient(self.passes, self._job.algo, samples, 1, 0, on_policy=True)
            gradient.measure()
            metrics = self._metrics([[gradient]], [gradient.accumulate(None)], [[0.0]])
            own = {
                name: value for name, value in metrics.items() if not name.startswith(("optim/", "tokens/", "critic/"))
            }
            return {"loss": metrics["optim/loss"]} | {name.replace("/", "_"): value for name, value in own.items()}
        return {}

    def update(
        self,
        groups: Sequence[Group],
        advantages: Advantages,
        backward: Backward,
        step: int = 1,
        lessons: Sequence[AuxiliaryBatch] = (),
        lr_factor: float = 1.0,
    ) -> dict[str, float]:
        """Take the batch's optimiser steps, and then the lessons': all of them or, at a stop, none."""
        job, algo = self._job, self._job.algo
        lr, *_ = [optimiser.schedule(step, job.steps, lr_factor) for optimiser in self.learners.optimisers]
        updates = self._split(groups, advantages, job.batch.updates)
        taught: set[Sample] = set()
        for lesson in lessons:
            ones = on_tokens(lesson.groups, [1.0 for group in lesson.groups for _ in group.scored])
            for samples in self._split(lesson.groups, ones if lesson.is_given else self.advantages(lesson.groups), 1):
                taught.update(samples if lesson.is_given else ())
                updates = (
                    [*updates, samples] if lesson.own_step or not updates else [updates[0] + samples, *updates[1:]]
                )
        metrics: dict[str, float] = {"tokens/trained": 0, "optim/lr": lr}
        if updates:
            steps = [self._gradients(samples, taught, step, later) for later, samples in enumerate(updates)]
            sums, norms = self._take_steps(steps, backward, warming_up=algo.has_critic and step <= algo.critic.warmup)
            metrics |= self._metrics(steps, sums, norms)
            own = sum(gradient.episodes for gradients in steps for gradient in gradients if gradient.algo is algo)
            metrics |= {"policy/beta": algo.kl_weight} if algo.beta else {}
            if own and not metrics["optim/skipped"]:
                algo.observe(metrics, episodes=own)
        self.learners.after_step(step)
        return metrics

    @torch.no_grad()
    def gap(self, episodes: Sequence[Episode]) -> float:
        """The mean distance between the sampler's log-probabilities and the policy's."""
        logprobs = self.learners.policy(episodes)
        return (logprobs - sampler_logprobs(episodes, logprobs)).abs().mean().item()

    def _split(self, groups: Sequence[Group], advantages: Advantages, updates: int) -> list[list[Sample]]:
        job, algo = self._job, self._job.algo
        return split_into_updates(
            groups,
            advantages,
            updates,
            algo.aggregation,
            job.sampling.max_tokens,
            whole_groups=algo.keeps_groups_whole,
            of_demonstrations=job.guidance.aggregation,
        )

    def _gradients(self, samples: Sequence[Sample], taught: set[Sample], step: int, later: int) -> list[Gradient]:
        """The parts of one optimiser step: the algorithm's, and that of any demonstrations with a loss of their own."""
        job, loss = self._job, self._job.guidance.loss or Imitation()
        seed = derive_seed(job.seed, "update", step, later)
        guided = job.guidance.loss is not None
        given = [sample for sample in samples if sample in taught or (guided and sample.episode.source == Source.GIVEN)]
        apart = set(given)
        own = [sample for sample in samples if sample not in apart]
        parts = [Gradient(self.passes, job.algo, own, step, seed, on_policy=not later)] if own else []
        if given:
            fresh = not later or OLD_LOGPROBS not in loss.needs
            parts.append(Gradient(self.passes, job.algo.with_only(loss), given, step, seed, on_policy=fresh))
        return parts

    def _take_steps(
        self, steps: Sequence[Sequence[Gradient]], backward: Backward, *, warming_up: bool
    ) -> tuple[list[Counter[str]], list[list[float]]]:
        """This rank's sums for each part, and for each step the gradient norms of the policy and then of any critic."""
        policy, *critics = optimisers = self.learners.optimisers
        for gradient in itertools.chain(*steps):
            gradient.measure()
        for optimiser in optimisers if len(steps) > 1 else ():
            optimiser.remember()
        sums: list[Counter[str]] = []
        norms: list[list[float]] = []
        try:
            for gradients in steps:
                sums += [gradient.accumulate(backward) for gradient in gradients]
                if warming_up:
                    policy.discard()
                norms.append([0.0 if warming_up else policy.apply(), *(critic.apply() for critic in critics)])
        except Stopped:
            for optimiser in optimisers if norms else ():
                optimiser.roll_back()
            raise
        return sums, norms

    def _metrics(
        self, steps: Sequence[Sequence[Gradient]], own_sums: list[Counter[str]], norms: list[list[float]]
    ) -> dict[str, float]:
        """A term's metric is its mean over the tokens of the parts that report it, skipped ones included."""
        sums: Counter[str] = Counter()
        tokens: Counter[str] = Counter()
        for gradient, *by_rank in zip(itertools.chain(*steps), *self._ranks.gather(own_sums), strict=True):
            for rank_sums in by_rank:
                sums.update(rank_sums)
            tokens.update(dict.fromkeys(set().union(*by_rank), gradient.tokens))
        compared = sums.pop(COMPARED_TOKENS, 0)
        metrics = {
            name.removeprefix(WEIGHTED): total / (len(norms) if name.startswith(WEIGHTED) else tokens[name])
            for name, total in sums.items()
            if name != "policy/gap"
        } | {
            "optim/loss": sums["optim/loss"] / len(norms),
            "optim/grad_norm": statistics.fmean(policy for policy, *_ in norms),
            "optim/skipped": sum(not math.isfinite(sum(each)) for each in norms),
            "tokens/trained": sums["tokens/trained"],
        }
        for name in (name.removeprefix(WEIGHTED) for name in sums if name.startswith(WEIGHTED)):
            whole = f"{name.partition('/')[0]}/share"
            if name != whole and (share := metrics.get(whole)) is not None:
                total = metrics.pop(name)
                metrics |= {name: total / share} if share else {}
        metrics |= {"policy/gap": sums["policy/gap"] / compared} if compared else {}
        if self.learners.critic_optimisers:
            metrics["critic/grad_norm"] = statistics.fmean(math.hypot(*critics) for _, *critics in norms)
        return metrics
