"""The trainer: models by name, behind a few calls. The controller makes each on rank 0, and it runs on every rank.

A rank is given only its own micro-batches. All ranks have equally many, of which the first ones may be empty.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.models.chat.prompts import PromptFormat
from components.models.logprobs import TokenOutputs
from components.models.policy import EXPERT_USE
from components.types import POLICY, model_key
from components.types.model_names import ROLE_PREFIX
from components.types.needs import OLD_VALUES, HiddenStatistic, Key, Need
from components.utils.seeds import seed_global_generators
from orchestrator.config.job import Job
from orchestrator.trainer import checkpoint, sparsity
from orchestrator.trainer.channel import GRACE, Abandoned, PerRank, on_every_rank
from orchestrator.trainer.devices import LOADING_ADVICE, out_of_memory_advice
from orchestrator.trainer.engines import Engines
from orchestrator.trainer.loading import ModelLoader
from orchestrator.trainer.losses import AlgorithmLoss, LinearLoss, LossCall, LossSums, expert_use, observe_step
from orchestrator.trainer.models import (
    CRITIC,
    REFERENCE,
    Model,
    TrailingModel,
    TrainedModel,
    by_model,
    is_hinted,
    reference_of,
)
from orchestrator.trainer.optimiser import Optimiser
from orchestrator.trainer.parallelism import Parallelism
from orchestrator.trainer.ranks import Ranks
from orchestrator.trainer.roles import RoleLoader
from orchestrator.trainer.samples import PLACEHOLDER, Tokens
from orchestrator.trainer.setup import LoadedPolicy, Setup

MicroBatches = PerRank[Sequence[Sequence[Any]]]


class Trainer:
    def __init__(self, job: Job, setup: Setup, loaded: LoadedPolicy, ranks: Ranks, cleanup: ExitStack) -> None:
        """Start the engine and load the other models. Closing `cleanup` ends what was started."""
        self.ranks, self.channel, self.policy, self.text = ranks, ranks.training, loaded.policy, loaded.text
        self._job, self._is_changing_weights = job, False
        self.is_sharded = setup.trains and job.hardware.is_sharded(ranks.size)
        replicas, context = (job.hardware.replicas, job.hardware.context_parallel) if setup.trains else (1, 1)
        self.context_parallel = context
        """So many neighbouring ranks are given the same micro-batches. Only the first of them returns results."""
        self._parallelism = Parallelism(
            ranks, sharded=self.is_sharded, offload=job.hardware.offload, replicas=replicas, context=context
        )
        loader = ModelLoader(job, loaded, ranks, resumed=setup.checkpoint is not None)
        self.models: dict[str, Model] = {POLICY: Model(loaded.policy, loaded.tokenizer)}
        with out_of_memory_advice("loading the model", LOADING_ADVICE):
            self.engines = Engines(job, setup, loader, cleanup)
            if setup.trains:
                self.models = loader.models(self._parallelism)
            elif setup.reads_policy:
                self._parallelism.place(self.policy)
            roles = RoleLoader(loader, self._parallelism, setup.trains).load_all()
            self.models |= roles.models
            self.engines.start_roles(roles)
        self._texts, self._same_tokens = roles.texts, dict[frozenset[PromptFormat], bool]()
        trained = [model for model in dict.fromkeys(self.models.values()) if isinstance(model, TrainedModel)]
        self.optimisers: dict[str, Optimiser] = {name: each for own in trained for name, each in own.optimisers.items()}
        self.checkpoints = checkpoint.Writer(self.models, loaded, ranks, job.hardware)
        cleanup.callback(self.checkpoints.background.close)

    def trained_roles(self) -> dict[str, Any]:
        """What it takes to build each trained one of `models` again, so that a checkpoint can be exported."""
        job = self._job
        return {
            name: {"spec": asdict(role.model_spec(job.model)), "head": role.head, "seed": job.seed}
            for name, role in job.models.items()
            if role.loss
        }

    def text_of(self, model: str) -> PromptFormat:
        """The prompt format of a model or an engine. All but `models.NAME` have the policy's."""
        return self._texts.get(model, self.text)

    def have_same_tokens(self, first: str, second: str) -> bool:
        """Whether each id stands for the same text in both models."""
        texts = frozenset(map(self.text_of, (first, second)))
        if texts not in self._same_tokens:
            own, *others = (text.tokenizer.get_vocab() for text in texts)
            self._same_tokens[texts] = all(own == other for other in others)
        return self._same_tokens[texts]

    def has_head(self, model: str) -> bool:
        name = CRITIC if model == POLICY else model
        return name in self.models and hasattr(self.models[name].network, "value_head")

    @on_every_rank
    @torch.no_grad()
    def forward(
        self, model: str, wanted: Sequence[Key], micro_batches: MicroBatches, *, in_float32: bool = False
    ) -> list[list[np.ndarray]]:
        """A model's outputs without a gradient: for each of this rank's samples in order, an array for each key."""
        keys = list(dict.fromkeys(Need.VALUES if key == OLD_VALUES else key for key in wanted))
        results: list[list[np.ndarray]] = []
        with self.models[model].in_use(), self.policy.computing_in(torch.float32 if in_float32 else self.policy.dtype):
            for batch in micro_batches.own:
                self._abandon_if_stopped()
                if batch or self.is_sharded:  # Sharded ranks lend each other their weights.
                    outputs = self.models[model].outputs(batch or [PLACEHOLDER], keys)
                if batch and self._reports:
                    if OLD_VALUES in wanted:
                        algo = self._job.algorithms.get(model, self._job.algo)
                        outputs[OLD_VALUES] = algo.value_loss.value(outputs[Need.VALUES])
                    results += map(list, zip(*(_by_sample(batch, key, outputs[key]) for key in wanted), strict=True))
        return results

    @on_every_rank
    def forward_backward(
        self, loss: LossCall | LinearLoss, micro_batches: MicroBatches, *, backward: bool = True
    ) -> LossSums:
        """Add the gradient of the loss over all ranks' micro-batches to the weights, and return this rank's sums."""
        loss_function: Any = loss
        if isinstance(loss, LossCall):
            loss_function = AlgorithmLoss(self._job.algorithms[loss.algorithm], loss)
            seed_global_generators(loss.seed, self.ranks.rank // self.context_parallel)
        sums, failure = LossSums(), None
        counts_experts = backward and loss.model == POLICY and self.policy.capabilities.structure.has_routers
        wanted = [*loss_function.wanted, EXPERT_USE] if counts_experts else loss_function.wanted
        for number, batch in enumerate(micro_batches.own, start=1):
            self._abandon_if_stopped(failure)
            exchanges_gradients = backward and number == len(micro_batches.own)
            if not (batch or self.is_sharded or exchanges_gradients):
                continue
            with torch.set_grad_enabled(backward), self._accumulating(keep_local=not exchanges_gradients):
                outputs, zero = self._outputs(batch or [PLACEHOLDER], wanted, loss.model)
                value = zero
                try:
                    if batch:
                        with self.ranks.stop.interruptible(grace=GRACE):
                            own, own_sums = loss_function(batch, outputs)
                        value, sums = own + zero, sums + own_sums
                        if counts_experts:
                            sums += expert_use(batch, outputs[EXPERT_USE])
                except BaseException as error:  # The other ranks are waiting in the backward pass.
                    failure = error
                if backward and (self.ranks.size > 1 or not failure):
                    self._parallelism.backward(value)
        if failure:
            raise Abandoned from failure
        return sums if self._reports else LossSums()

    @on_every_rank
    def optim_step(
        self, lr_scale: float, held_still: Collection[str] = (), model: str = POLICY, step: int = 0
    ) -> dict[str, float]:
        """Step a model's optimisers, but for those `held_still`. Returns the norm of each one's gradient.

        The policy's include its critic's. Each learning rate is multiplied by `lr_scale`.
        """
        norms, self._is_changing_weights = {}, True
        for name, optimiser in self.optimisers.items():
            if name in (model, f"{model}.head") or (model == POLICY and not name.startswith(ROLE_PREFIX)):
                norms[name] = 0.0 if name in held_still else optimiser.step(lr_scale)
                optimiser.zero_grad()
        if model != POLICY and isinstance(target := self.models.get(reference_of(model)), TrailingModel):
            target.pull(self._job.algorithms[model].reference.pull(step))
        self._is_changing_weights = False
        return norms

    @on_every_rank
    def end_step(self, step: int, metrics: Mapping[str, float], episodes: int) -> None:
        """Move the models that follow the policy. The other ranks' algorithms adapt as the controller's have."""
        job = self._job
        if self.ranks.rank:
            observe_step(job.algorithms, metrics, episodes)
        pull = job.algo.reference.pull(step) if isinstance(self.models.get(REFERENCE), TrailingModel) else 0.0
        shares = {model_key(name): float(step % every == 0) for name, every in _copy_intervals(job).items()}
        for name, share in (shares | {REFERENCE: pull}).items():
            if share and isinstance(model := self.models[name], TrailingModel):
                model.pull(share)
        if job.algo.restarts_optimiser or (pull and job.algo.reference.restarts_optimiser):
            self.optimisers[POLICY].restart()

    @on_every_rank
    def sync_weights(self, version: int) -> bool:
        """Give the engine the policy's weights. Returns whether the engine has warned of any that it did not load."""
        return self.engines.sync(version)

    @property
    def can_save(self) -> bool:
        """False after a call that broke off, if that may have left the weights torn or their shards out of reach."""
        return not (self._is_changing_weights or (self.is_sharded and self.ranks.size > 1 and self.channel.is_mid_call))

    def save(self, write: Callable[[Callable[[Path | None], Mapping[str, int]]], None]) -> None:
        """Run `write` beside the next rollouts. It is given what writes the models into a folder, on all ranks.

        That reads the live weights, so nothing may change them before `wait_for_save` has returned.
        """
        self.wait_for_save()
        weights = self._gather_weights()[0] if self.is_sharded else self.policy.saved_weights()
        self.checkpoints.background.start(lambda: write(lambda folder: self.checkpoints.write(folder, weights)))

    def wait_for_save(self) -> None:
        self.checkpoints.background.wait()

    @on_every_rank
    def load(self, folder: str, algorithm_states: Mapping[str, Any]) -> None:
        """Restore a checkpoint's optimisers and further models. The policy was loaded with its weights."""
        checkpoint.load(self.models, Path(folder))
        if self.ranks.rank:
            for name, state in algorithm_states.items():
                self._job.algorithm_slots[name].load_state_dict(state)  # type: ignore[attr-defined]

    @on_every_rank
    def sample_weights(self) -> Tensor | None:
        """On rank 0, an even sample of the policy's weights."""
        if not self.ranks.rank:
            return sparsity.sample_weights(self.policy)
        if self.is_sharded:
            sparsity.sample_weights(self.policy)
        return None

    @on_every_rank
    def _gather_weights(self) -> dict[str, Tensor]:
        """Each rank gets the weights of the files that it writes. Returns rank 0's; the others get ready to write."""
        weights = self.checkpoints.gather_own_weights()
        if not self.ranks.rank:
            return weights
        self.checkpoints.background.start(lambda: self.checkpoints.write_when_asked(weights))
        return {}

    @property
    def _reports(self) -> bool:
        return self.ranks.rank % self.context_parallel == 0

    def _outputs(self, batch: Sequence[Tokens], wanted: Sequence[Key], trained: str) -> tuple[TokenOutputs, Tensor]:
        """The outputs, and a zero that ties each trained model into the backward pass, as DDP and FSDP require."""
        outputs: TokenOutputs = {}
        zero = torch.zeros((), device=self.ranks.device)
        passes = [
            (name, keys, [each.as_input(hinted=True) for each in batch] if hinted else batch)
            for hinted in (True, False)
            for name, keys in by_model(
                self.models, [key for key in wanted if is_hinted(key) == hinted], trained
            ).items()
        ]
        for name, keys, inputs in passes:
            own = self.models[name].outputs(inputs, list(dict.fromkeys(keys.values())))
            outputs |= {need: own[key] for need, key in keys.items()}
            if self.ranks.size > 1:  # Each head, since FSDP needs a gradient for the same weights on every rank.
                heads = [own[key] for key in (Need.LOGPROBS, Need.VALUES) if key in own] or list(own.values())
                zero = zero + sum(each[:0].sum() for each in heads if each.requires_grad)
        return outputs, zero

    @contextmanager
    def _accumulating(self, *, keep_local: bool) -> Iterator[None]:
        with ExitStack() as stack:
            for model in dict.fromkeys(self.models.values()):
                if keep_local and isinstance(model, TrainedModel):
                    stack.enter_context(self._parallelism.accumulating(model.module))
            yield

    def _abandon_if_stopped(self, failure: BaseException | None = None) -> None:
        """All ranks leave the call here, if any of them has failed or has been asked to stop."""
        if self.ranks.total(failure is not None or self.ranks.stop.requested):
            raise Abandoned from failure


def _copy_intervals(job: Job) -> dict[str, int]:
    return {name: role.copies_policy_every for name, role in job.models.items() if role.copies_policy_every}


def _by_sample(batch: Sequence[Tokens], key: Key, output: Tensor) -> list[np.ndarray]:
    if isinstance(key, HiddenStatistic) and key.per_episode:
        return [np.array(row) for row in output.cpu().numpy()]
    return np.split(output.cpu().numpy(), np.cumsum([sample.length for sample in batch])[:-1])
