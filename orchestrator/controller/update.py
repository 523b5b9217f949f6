"""The update: from scored groups to advantages, to the samples of each optimiser step, and to those steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from components.advantages.base import Advantages, on_tokens
from components.types import POLICY, AuxiliaryBatch, Group, Source, model_key
from components.types.needs import OLD_LOGPROBS, OLD_VALUES, Need
from components.utils.seeds import derive_seed, seed_global_generators
from orchestrator.config.job import DEMONSTRATIONS, MAIN
from orchestrator.config.settings import Settings
from orchestrator.controller.forward_passes import reads_groups
from orchestrator.controller.metrics import PartResult, UpdateResult, held_out_metrics
from orchestrator.controller.packing import WeightedEpisode, split_into_updates
from orchestrator.controller.runtime import Runtime
from orchestrator.controller.state import Method, Part, Update
from orchestrator.trainer.channel import GRACE
from orchestrator.trainer.losses import AlgorithmLoss, LinearLoss, LossCall, LossSums, joined
from orchestrator.trainer.samples import OutputGradients, TrainingSample


@dataclass(frozen=True)
class Updater:
    settings: Settings
    method: Method
    runtime: Runtime

    def advantages(self, groups: Sequence[Group], algorithm: str = MAIN) -> Advantages:
        algo, sampler = self.method.algorithms[algorithm], self.runtime.sampler
        passes = self.runtime.forward_passes.of(POLICY if algorithm == MAIN else algorithm)
        passes.measure([episode for group in groups for episode in group.scored], algo.advantage_needs)
        algo.loss.prepare([group for group in groups if group.scored], sampler)
        return algo.advantages(groups)

    def split(
        self, groups: Sequence[Group], advantages: Advantages, auxiliary: Sequence[AuxiliaryBatch], step: int
    ) -> list[Update]:
        """The step's optimiser steps, with all that is fixed before the first: the policy's, and then other models'."""
        updates = []
        if self.method.algo.trains_policy(step):
            updates = self._of_policy(groups, advantages, [each for each in auxiliary if each.model == POLICY], step)
        trained: set[str] = set()
        for number, extra in enumerate(each for each in auxiliary if each.model != POLICY):
            if self.method.algorithms.get(model := model_key(extra.model)):  # A frozen one is left as it is.
                seed = derive_seed(self.settings.seed, "update", step, model, number)
                call = LossCall(model, step, seed, on_policy=model not in trained)
                own = replace(extra, groups=self.runtime.sampler.role(extra.model).adopt(extra.groups))
                for episodes in self._weighted(own.groups, self._auxiliary_advantages(own, model), 1, model):
                    updates.append([self._part(episodes, call)])
                    trained.add(model)
        return updates

    def take(self, update: Update, step: int, lr_scale: float) -> UpdateResult:
        """One optimiser step. While a critic warms up, only the critic is trained."""
        algo, model = self.method.algo, update[0].call.model
        parts = [PartResult(self._forward_backward(part), part.tokens) for part in update]
        held_still = [POLICY] if algo.has_critic and step <= algo.critic.warmup else []
        norms = self.runtime.trainer.optim_step(lr_scale, held_still, model, step)[0]
        return UpdateResult(parts, norms, sum(part.episodes for part in update if part.call.algorithm == MAIN), model)

    def held_out_loss(self, groups: Sequence[Group]) -> dict[str, float]:
        """The loss and its metrics on groups that are not trained on, as one batch that changes nothing."""
        for episodes in self._weighted(groups, self.advantages(groups), 1):
            part = self._part(episodes, LossCall(MAIN, step=1, seed=0, on_policy=True))
            return held_out_metrics(PartResult(self._forward_backward(part, backward=False), part.tokens))
        return {}

    def _of_policy(
        self, groups: Sequence[Group], advantages: Advantages, auxiliary: Sequence[AuxiliaryBatch], step: int
    ) -> list[Update]:
        updates = self._weighted(groups, advantages, self.settings.batch.updates)
        demonstrations: set[WeightedEpisode] = set()
        for extra in auxiliary:
            for episodes in self._weighted(extra.groups, self._auxiliary_advantages(extra, MAIN), 1):
                if extra.is_given:
                    demonstrations.update(episodes)
                if extra.own_step or not updates:
                    updates.append(episodes)
                else:
                    # Group numbers begin at 0 in each batch, and a loss on pairs must not mix two groups.
                    first = 1 + max(each.group for each in updates[0])
                    updates[0] += episodes if extra.is_given else [replace(e, group=first + e.group) for e in episodes]
        if self.method.guidance.loss:
            demonstrations.update(each for own in updates for each in own if each.episode.source == Source.GIVEN)
        passes = enumerate(updates * self.settings.batch.epochs)
        return [self._parts(episodes, demonstrations, step, number) for number, episodes in passes]

    def _auxiliary_advantages(self, extra: AuxiliaryBatch, algorithm: str) -> Advantages:
        episodes = [episode for group in extra.groups for episode in group.scored]
        if extra.is_given:
            return on_tokens(extra.groups, [1.0] * len(episodes))
        estimated = self.advantages(extra.groups, algorithm)
        if extra.advantages is None:
            return estimated
        for episode in episodes:
            if Need.RETURNS in episode.measured:  # The algorithm's critic has had no part in these, and learns nothing.
                episode.measured[Need.RETURNS] = episode.measured[OLD_VALUES]
        given = zip(episodes, extra.advantages, strict=True)
        return [np.broadcast_to(np.asarray(own, float), episode.length).copy() for episode, own in given]

    def _forward_backward(self, part: Part, *, backward: bool = True) -> LossSums:
        trainer, pack = self.runtime.trainer, self.runtime.forward_passes.of(part.call.model).pack
        loss = self._loss(part.call)
        if _needs_whole_step(loss):
            return self._over_whole_step(loss, part.samples, backward=backward)
        by_group = Need.GROUPS_TOGETHER in loss.algo.loss_needs or any(map(reads_groups, loss.wanted))
        sums = trainer.forward_backward(part.call, pack(part.samples, by_group=by_group), backward=backward)
        if part.only_for_metrics:
            sums += trainer.forward_backward(part.call, pack(part.only_for_metrics), backward=False)
        return sum(sums, LossSums())

    def _over_whole_step(self, loss: AlgorithmLoss, samples: Sequence[TrainingSample], *, backward: bool) -> LossSums:
        """The controller takes the loss once, on outputs without a graph. A second pass carries its gradient on."""
        trainer, passes = self.runtime.trainer, self.runtime.forward_passes.of(loss.call.model)
        found = passes.outputs(samples, loss.wanted)
        outputs = {key: joined(found[key], trainer.ranks.device).requires_grad_(backward) for key in loss.wanted}
        seed_global_generators(loss.call.seed, 0)
        with trainer.ranks.stop.interruptible(grace=GRACE):
            value, sums = loss(samples, outputs)
        if not backward:
            return sums
        value.backward()
        wanted = [key for key, output in outputs.items() if output.grad is not None]
        lengths = [sample.length for sample in samples]
        by_key = [_as_arrays(outputs[key].grad, lengths) for key in wanted]
        gradients = [
            OutputGradients(each.parts, each.length, own, group=each.group, succeeded=each.succeeded)
            for each, *own in zip(samples, *by_key, strict=True)
        ]
        by_group = any(map(reads_groups, wanted))
        if self.settings.fast_path.skip_zero_advantage and not by_group:
            gradients = [each for each in gradients if each.has_gradient]
        if gradients:
            batches = passes.pack(gradients, by_group=by_group)
            sums = sum(trainer.forward_backward(LinearLoss(wanted, loss.call.model), batches), sums)
        return sums

    def _weighted(
        self, groups: Sequence[Group], advantages: Advantages, updates: int, algorithm: str = MAIN
    ) -> list[list[WeightedEpisode]]:
        algo = self.method.algorithms[algorithm]
        return split_into_updates(
            groups,
            advantages,
            updates,
            algo.aggregation,
            self.settings.sampling.max_tokens,
            whole_groups=algo.keeps_groups_whole,
            of_demonstrations=self.method.guidance.aggregation if algorithm == MAIN else None,
        )

    def _parts(
        self, episodes: Sequence[WeightedEpisode], demonstrations: set[WeightedEpisode], step: int, number: int
    ) -> Update:
        """One optimiser step: the algorithm's part, and that of any demonstrations with a loss of their own."""
        seed, is_first = derive_seed(self.settings.seed, "update", step, number), number == 0
        parts = []
        if own := [each for each in episodes if each not in demonstrations]:
            parts.append(self._part(own, LossCall(MAIN, step, seed, on_policy=is_first)))
        if given := [each for each in episodes if each in demonstrations]:
            has_ratio = OLD_LOGPROBS in self.method.algorithms[DEMONSTRATIONS].loss.needs
            parts.append(self._part(given, LossCall(DEMONSTRATIONS, step, seed, on_policy=is_first or not has_ratio)))
        return parts

    def _part(self, episodes: Sequence[WeightedEpisode], call: LossCall) -> Part:
        loss = self._loss(call)
        with_gradient = _with_gradient(episodes, loss)
        computed, only_for_metrics = list(episodes), []
        if self.settings.fast_path.skip_zero_advantage:
            computed = [each for each in episodes if each in with_gradient]
            if not loss.algo.metrics_vanish_too:
                only_for_metrics = [each for each in episodes if each not in with_gradient]
        passes = self.runtime.forward_passes.of(call.model)
        passes.measure([each.episode for each in (*computed, *only_for_metrics)], loss.fixed_needs)
        return Part(
            call,
            [each.as_sample(loss.fixed_needs, has_gradient=each in with_gradient) for each in computed],
            [each.as_sample(loss.fixed_needs, has_gradient=False) for each in only_for_metrics],
            episodes=len(episodes),
            tokens=sum(each.episode.length for each in episodes),
        )

    def _loss(self, call: LossCall) -> AlgorithmLoss:
        return AlgorithmLoss(self.method.algorithms[call.algorithm], call)


def _needs_whole_step(loss: AlgorithmLoss) -> bool:
    return Need.WHOLE_STEP in loss.algo.loss_needs or Need.WHOLE_GROUPS in loss.algo.loss_needs


def _with_gradient(episodes: Sequence[WeightedEpisode], loss: AlgorithmLoss) -> set[WeightedEpisode]:
    """All episodes but those without an advantage, where the loss promises that they add nothing."""
    ratio_is_one = loss.call.on_policy and all(each.episode.source != Source.BORROWED for each in episodes)
    sees_them_together = _needs_whole_step(loss) or Need.GROUPS_TOGETHER in loss.algo.loss_needs
    sees_them_together = sees_them_together or any(map(reads_groups, loss.algo.loss_needs))
    if sees_them_together or not loss.algo.vanishes_without_advantage(on_policy=ratio_is_one):
        return set(episodes)
    # One is always computed, so that the gap to the sampler is measured in every step.
    return {each for each in episodes if each.advantages.any()} or {episodes[0]}


def _as_arrays(gradient: torch.Tensor | None, lengths: Sequence[int]) -> list[np.ndarray]:
    assert gradient is not None
    return np.split(gradient.cpu().numpy(), np.cumsum(lengths)[:-1])
