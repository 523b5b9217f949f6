"""The memory of one model in training: its weights, optimiser, reference, teacher and critic, and its update."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from components.algorithm import Algorithm
from components.models.quantization.nf4 import BYTES_PER_WEIGHT
from components.models.shape import Shape
from components.models.spec import ModelSpec
from components.optimizers.spec import AdamW
from components.regularisers.reference import Following, Frozen, Soup
from components.types.needs import Key, Need, Of, Old, Statistic
from orchestrator.config.job import Job
from orchestrator.planning.activations import Activations
from orchestrator.planning.estimate import ACTIVATIONS, FLOAT32, GATHERED, STATE, Sizes, largest
from orchestrator.planning.machines import Machine
from orchestrator.planning.shapes import RoleShape, Shapes


@dataclass(frozen=True)
class ModelMemory:
    """Sizes in bytes, for the policy or for one of `models`."""

    job: Job
    machine: Machine
    trains: bool
    """False in an evaluation."""
    longest_row: int | None
    shapes: Shapes
    spec: ModelSpec
    algo: Algorithm
    optimizer: AdamW
    needs: Callable[[Key], bool]
    """Whether anything that trains this model has that need."""

    def of_role(self, each: RoleShape) -> "ModelMemory":
        algo, optimizer = each.role.algorithm or self.algo, each.role.optimizer or self.optimizer
        return replace(
            self, shapes=Shapes(each.shape), spec=each.spec, algo=algo, optimizer=optimizer, needs=algo.needs
        )

    @property
    def shape(self) -> Shape:
        return self.shapes.policy

    @property
    def is_lora(self) -> bool:
        return self.spec.lora.rank > 0

    @property
    def compute_bytes(self) -> int:
        precision = self.job.hardware.precision
        return 2 if precision == "bfloat16" or (precision == "auto" and self.machine.has_bfloat16) else FLOAT32

    @property
    def is_sharded(self) -> bool:
        return self.trains and self.job.hardware.is_sharded(self.machine.ranks)

    @property
    def shards(self) -> int:
        return self.job.hardware.shards(self.machine.ranks) if self.trains else 1

    @property
    def is_offloaded(self) -> bool:
        return self.job.hardware.offload and self.machine.gpu_memory is not None

    @property
    def prompt_tokens(self) -> int:
        limit = self.spec.max_prompt_tokens
        if self.longest_row is None:
            return limit
        return self.in_context(self.longest_row) if self.job.rollout.gives else min(limit, self.longest_row)

    @property
    def micro_batch_tokens(self) -> int:
        """The tokens of the largest micro-batch, which never splits an episode or a group that the loss needs whole."""
        job, prompt = self.job, self.prompt_tokens
        response = job.episode.max_tokens if job.has_env else job.sampling.max_tokens
        together = job.batch.samples if Need.GROUPS_TOGETHER in self.algo.loss_needs else 1
        episode = self.in_context(prompt + response)
        batch = job.batch.prompts * job.batch.samples * episode
        return max(min(job.batch.micro_batch_tokens(self.machine.device_type, prompt), batch), together * episode)

    @property
    def tokens_per_rank(self) -> int:
        return -(-self.micro_batch_tokens // self.job.hardware.context_parallel)

    def in_context(self, tokens: int) -> int:
        return min(tokens, self.shape.context or tokens)

    @property
    def checkpoint(self) -> int:
        policy, critic, trained = self.shape, self.shapes.critic, self.trained(self.shape)
        size = (trained if self.is_lora else FLOAT32 * policy.weights) + self.optimiser_state(policy)
        size += self.trained(critic) + self.optimiser_state(critic) if critic else 0
        return size + (trained if self.needs(Need.REFERENCE) and self.algo.reference.follows_policy else 0)

    @property
    def traffic(self) -> int:
        """What FSDP2 moves of the policy in each micro-batch: two gathers of its weights, and its gradient's sum."""
        return 2 * self._gathered_whole(self.shape) + self.trained(self.shape) if self.shards > 1 else 0

    def trained(self, shape: Shape) -> int:
        """Returns the size of the weights that are trained, which is also that of their gradient."""
        return FLOAT32 * shape.trained(self.spec).weights

    def optimiser_state(self, shape: Shape) -> int:
        trained, method = shape.trained(self.spec), self.optimizer
        taken = sum(math.prod(matrix) * count for matrix, count in trained.hidden.items() if method.takes(matrix))
        return int(method.state_bytes() * taken) + 2 * FLOAT32 * (trained.weights - taken)

    def frozen(self, shape: Shape) -> int:
        """Returns the size of a model in the compute precision, with any matrices that stay in 4 bits."""
        packed = shape.packed_weights(self.spec)
        return self.compute_bytes * (shape.weights - packed) + int(BYTES_PER_WEIGHT * packed)

    def _base(self, shape: Shape) -> int:
        """Returns the size of a trained model as it is loaded, without any adapter."""
        return self.frozen(shape) if self.is_lora else FLOAT32 * shape.weights

    def _gathered_whole(self, shape: Shape) -> int:
        """Returns the size of all that FSDP2 gathers of a trained model in one pass."""
        return self.frozen(shape) + (self.trained(shape) if self.is_lora else 0)

    def loaded(self) -> Sizes:
        """Returns the unsharded size of each model in the update, without gradients and optimiser state."""
        shapes, whole = self.shapes, self._base(self.shape)
        if not self.trains:
            return {STATE: whole}
        reference, has_reference = self.algo.reference, self.needs(Need.REFERENCE)
        references = 0
        if has_reference and isinstance(reference, Following):
            references += self.trained(self.shape)
        elif has_reference and (isinstance(reference, Soup) or not self.is_lora):
            references += FLOAT32 * self.shape.weights
        if self.needs(Need.START) and not self.is_lora and not (has_reference and isinstance(reference, Frozen)):
            references += whole
        return {
            STATE: whole,
            "reference": references,
            "teacher": self.compute_bytes * shapes.teacher.weights if shapes.teacher else 0,
            "critic": self._base(shapes.critic) if shapes.critic else 0,
        }

    def state(self) -> Sizes:
        """Returns this rank's share of the models, with the gradients and the optimiser's state."""
        sizes, copies = self.loaded(), 2 if self.is_lora else 1  # An adapter is not among the loaded.
        for name, shape in ((STATE, self.shape), ("critic", self.shapes.critic)):
            sizes[name] += copies * self.trained(shape) + self.optimiser_state(shape) if shape else 0
        return {name: size // self.shards for name, size in (sizes | self.state_of_roles()).items()}

    def state_of_roles(self) -> Sizes:
        """Returns the unsharded size of each of `models`, with its optimiser and its reference."""
        sizes, policy, frozen = {}, self.spec, set()
        for each in self.shapes.roles:
            own, spec = self.of_role(each), each.spec
            same_files = (spec.path, spec.revision, spec.quantize) == (policy.path, policy.revision, policy.quantize)
            shares_base = same_files and self.is_lora and not self.is_sharded
            if each.role.copies_policy_every and self.trains:
                size = self.trained(each.shape)
            elif each.role.loss and self.trains:
                shared = own.frozen(each.shape) if shares_base and own.is_lora else 0
                size = sum(own.state().values()) * self.shards - shared
            else:
                size = 0 if shares_base or (spec.path, each.role.head) in frozen else own.frozen(each.shape)
                frozen.add((spec.path, each.role.head))
            sizes[f"models.{each.name}"] = size
        return sizes

    def activations(self, shape: Shape) -> Activations:
        needs = self.algo.loss_needs
        statistics = any(isinstance(need.of if isinstance(need, Old) else need, Statistic | Of) for need in needs)
        fast_path, device = self.job.fast_path, self.machine.device_type
        return Activations(shape, self.spec, fast_path, self.compute_bytes, device, statistics, self.is_sharded)

    def gathered(self, shape: Shape) -> int:
        """Returns the most that FSDP2 has gathered at once. A unit arrives in one buffer, and is copied from there."""
        outer, block = self._units(shape)
        return max(2 * outer, outer + 3 * block)

    def _units(self, shape: Shape) -> tuple[int, int]:
        """Returns the gathered size of the embedding with the head, and that of the largest block."""
        if not self.is_sharded:
            return 0, 0
        outer = self.compute_bytes * shape.outer_weights
        in_blocks = self._gathered_whole(shape) - outer
        return outer, in_blocks * shape.block_weights // max(1, shape.weights - shape.outer_weights)

    def _peaks(self, shape: Shape) -> list[Sizes]:
        """Returns what training a model holds at each of the moments that may be the update's peak."""
        activations, tokens = self.activations(shape), self.tokens_per_rank
        outer, block = self._units(shape)
        held = outer + 2 * block  # The current block, and the prefetched one.
        waiting = last = 0
        if self.is_sharded and not self.is_lora:
            held += self.compute_bytes * shape.largest_weight  # The head's gradient.
            # The gradient of the block before waits to be summed. A block's own grows as its activations are freed.
            waiting = FLOAT32 * shape.block_weights
            last = (self.compute_bytes + FLOAT32) * shape.outer_weights  # The embedding's and the head's gradient.
        return [
            {ACTIVATIONS: activations.at_head(tokens), GATHERED: held},
            {ACTIVATIONS: activations.in_block(tokens), GATHERED: held + waiting},
            {ACTIVATIONS: activations.between_blocks(tokens), GATHERED: held + waiting + block},
            {ACTIVATIONS: 0, GATHERED: last},
        ]

    def updating(self) -> Sizes:
        """Returns what an update adds to `state`."""
        if not self.trains:
            return {}
        shapes = self.shapes
        trained = [self.shape, *([shapes.critic] if shapes.critic else [])]
        peaks = [largest(*self._peaks(shape)) for shape in trained]
        sizes = {name: sum(peak[name] for peak in peaks) for name in (ACTIVATIONS, GATHERED)}
        if teacher := shapes.teacher:
            forward = self.activations(teacher).without_gradient(self.tokens_per_rank)
            sizes = largest(sizes, {ACTIVATIONS: forward, GATHERED: self.gathered(teacher)})
        unsummed = sum(map(self.trained, trained)) // self.shards if self.job.hardware.replicas > 1 else 0
        dequantised = self.compute_bytes * self.shape.largest_packed(self.spec)
        sizes |= {"gradients that wait for the other replicas": unsummed, "a dequantised matrix": dequantised}
        of_roles = [self.of_role(each).updating() for each in shapes.roles if each.role.loss]
        return largest(sizes, *of_roles)  # One model is trained at a time.
