"""The trainer: models by name, behind a few calls. The controller makes each on rank 0, and it runs on every rank.

A rank is given only its own micro-batches. All ranks have equally many, of which the first ones may be empty.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.models.logprobs import TokenOutputs
from components.models.policy import EXPERT_USE
from components.types import POLICY
from components.types.needs import OLD_VALUES, Key, Need
from components.utils.seeds import seed_global_generators
from orchestrator.config.job import Job
from orchestrator.trainer import checkpoint, sparsity
from orchestrator.trainer.channel import GRACE, Abandoned, PerRank, on_every_rank
from orchestrator.trainer.devices import LOADING_ADVICE, out_of_memory_advice
from orchestrator.trainer.engines import Engines
from orchestrator.trainer.loading import ModelLoader
from orchestrator.trainer.losses import AlgorithmLoss, LinearLoss, LossCall, LossSums, expert_use
from orchestrator.trainer.models import Model, TrailingModel, TrainedModel, by_model
from orchestrator.trainer.optimiser import Optimiser
from orchestrator.trainer.parallelism import Parallelism
from orchestrator.trainer.ranks import Ranks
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
        trained = [model for model in dict.fromkeys(self.models.values()) if isinstance(model, TrainedModel)]
        self.optimisers: dict[str, Optimiser] = {name: each for own in trained for name, each in own.optimisers.items()}
        self.checkpoints = checkpoint.Writer(self.models, loaded, ranks, job.hardware)
        cleanup.callback(self.checkpoints.background.close)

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
                        outputs[OLD_VALUES] = self._job.algo.value_loss.value(outputs[Need.VALUES])
                    results += _by_sample(batch, [outputs[key] for key in wanted])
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
        counts_experts = backward and self.policy.capabilities.structure.has_routers
        wanted = [*loss_function.wanted, EXPERT_USE] if counts_experts else loss_function.wanted
        for number, batch in enumerate(micro_batches.own, start=1):
            self._abandon_if_stopped(failure)
            exchanges_gradients = backward and number == len(micro_batches.own)
            if not (batch or self.is_sharded or exchanges_gradients):
                continue
            with torch.set_grad_enabled(backward), self._accumulating(keep_local=not exchanges_gradients):
                outputs, zero = self._outputs(batch or [PLACEHOLDER], wanted)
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
    def optim_step(self, lr_scale: float, held_still: Collection[str] = ()) -> dict[str, float]:
        """Step each optimiser but those named, at its learning rate times `lr_scale`. Returns the gradients' norms."""
        norms, self._is_changing_weights = {}, True
        for name, optimiser in self.optimisers.items():
            norms[name] = 0.0 if name in held_still else optimiser.step(lr_scale)
            optimiser.zero_grad()
        self._is_changing_weights = False
        return norms

    @on_every_rank
    def end_step(self, step: int, metrics: Mapping[str, float], episodes: int) -> None:
        """Move a reference that follows the policy. The other ranks' algorithms adapt as the controller's has."""
        algo = self._job.algo
        if self.ranks.rank and episodes:
            algo.observe(metrics, episodes)
        trailing = [model for model in self.models.values() if isinstance(model, TrailingModel)]
        pull = algo.reference.pull(step) if trailing else 0.0
        if pull:
            for model in trailing:
                model.pull(pull)
        if algo.restarts_optimiser or (pull and algo.reference.restarts_optimiser):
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
                self._job.algo.slots()[name].load_state_dict(state)  # type: ignore[attr-defined]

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

    def _outputs(self, batch: Sequence[Tokens], wanted: Sequence[Key]) -> tuple[TokenOutputs, Tensor]:
        """The outputs, and a zero that ties each trained model into the backward pass, as DDP and FSDP require."""
        outputs: TokenOutputs = {}
        zero = torch.zeros((), device=self.ranks.device)
        for name, keys in by_model(self.models, wanted).items():
            own = self.models[name].outputs(batch, list(dict.fromkeys(keys.values())))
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


def _by_sample(batch: Sequence[Tokens], outputs: Sequence[Tensor]) -> list[list[np.ndarray]]:
    ends = np.cumsum([sample.length for sample in batch])[:-1]
    return [list(arrays) for arrays in zip(*(np.split(each.cpu().numpy(), ends) for each in outputs), strict=True)]
