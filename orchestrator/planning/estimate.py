"""Estimates each part of a run's memory and disk use on a machine, and sizes the engine's KV cache to fit."""

import copy
import math
from collections import Counter
from dataclasses import dataclass, field, replace

from components.curricula.uniform import Uniform
from components.engines.base import EngineSpec
from components.engines.native.capabilities import refused_in_decoding
from components.engines.native.kv_cache import HELD_PER_LIVE_TOKEN
from components.engines.native.plain_decoder import PADDED_PREFILLS
from components.engines.native.served_model import PREFILL_TOKENS
from components.engines.spec import Native
from components.engines.vllm.spec import Vllm, VllmServer, VllmSpec
from components.guidance.base import NoGuidance
from components.models.quantization.nf4 import BYTES_PER_WEIGHT
from components.models.shape import Shape
from components.regularisers.reference import Following, Frozen, Soup
from components.types.needs import Need, Of, Old, Statistic
from orchestrator.config.job import Job
from orchestrator.config.preparing import Kind
from orchestrator.planning.activations import Activations
from orchestrator.planning.machines import GB, Machine
from orchestrator.planning.mesh import reads_in_parts
from orchestrator.planning.shapes import RoleShape, Shapes

Sizes = dict[str, int]
"""A number of bytes for each named part."""

STATE, GATHERED, ACTIVATIONS = "weights and optimiser", "gathered weights", "activations"
_FLOAT32 = 4
_CUDA_CONTEXT, _NCCL_BUFFERS, _VLLM_OWN = int(1.5 * GB), int(1.5 * GB), int(1.5 * GB)
_LIBRARIES = {"cpu": GB, "cuda": 3 * GB}
"""A rank's main memory before it has loaded anything."""
_FRAGMENTATION = 0.04
"""The share of a GPU that is left free, since the allocator cannot fill it to the last byte."""
_VLLM_CPU_CACHE = 2**30
_EPISODE_BYTES_PER_TOKEN = 80
"""The controller's peak for each token of a batch. `make bench-controller` finds 47, and 77 with `rollout=async`."""
_ALONE: dict[str, object] = {"models": {}, "shaper": {}, "curriculum": Uniform(), "guidance": NoGuidance()}
"""What takes the other models out of a job."""
_EVALUATED_AT_ONCE = 256
_WRITE_BUFFERS = 3 * 2**28
"""What `save_tensors` holds while it writes an optimiser's state."""


@dataclass(frozen=True)
class Estimate:
    machine: Machine
    resident: Sizes
    """What stays on each rank's device throughout the run."""
    updating: Sizes
    generating: Sizes
    """What generation adds on each rank's device. It never coincides with `updating`, which the update adds."""
    host: Sizes
    """The peak in each node's main memory, without what a rank on the CPU counts as device memory."""
    disk: Sizes
    engine: EngineSpec
    """The engine's spec, with the size of its KV cache filled in."""
    micro_batch_tokens: int
    cached_sequences: float
    """How many sequences of the greatest length the engine's cache has room for."""
    server: Sizes = field(default_factory=dict)
    """What each GPU of a vLLM server holds."""

    @property
    def device_peak(self) -> int:
        return sum(self.resident.values()) + max(sum(self.updating.values()), sum(self.generating.values()))

    @property
    def gpu_peak(self) -> int:
        return self.device_peak if self.machine.gpu_memory else 0

    @property
    def host_peak(self) -> int:
        on_cpu = 0 if self.machine.gpu_memory else self.device_peak * self.machine.ranks_per_node
        return sum(self.host.values()) + on_cpu

    @property
    def fits_gpu(self) -> bool:
        return not self.machine.gpu_memory or self.gpu_peak <= usable(self.machine.gpu_memory)

    @property
    def fits_host(self) -> bool:
        return self.host_peak <= self.machine.host_memory

    @property
    def fits(self) -> bool:
        return self.fits_gpu and self.fits_host and self.cached_sequences >= 1


def usable(gpu_memory: int) -> int:
    return int(gpu_memory * (1 - _FRAGMENTATION))


@dataclass(frozen=True)
class Planner:
    job: Job
    shapes: Shapes
    machine: Machine
    kind: Kind = "train"
    longest_row: int | None = None
    """The tokens of the data's longest prompt, with any given response. None assumes `model.max_prompt_tokens`."""

    def estimate(self) -> Estimate:
        resident = self._models() | self._engine_weights() | self._libraries()
        engine, generating, sequences = self._generation(sum(resident.values()))
        on_server = isinstance(engine, VllmServer)
        return Estimate(
            machine=self.machine,
            resident=_used(resident),
            updating=_used(self._updating()),
            generating=_used(self._working_memory() | ({} if on_server else generating)),
            host=_used(self._host()),
            disk=_used(self._disk()),
            engine=engine,
            micro_batch_tokens=self._micro_batch_tokens,
            cached_sequences=sequences,
            server=generating if on_server else {},
        )

    @property
    def compute_bytes(self) -> int:
        precision = self.job.hardware.precision
        return 2 if precision == "bfloat16" or (precision == "auto" and self.machine.has_bfloat16) else _FLOAT32

    @property
    def cache_bytes_per_token(self) -> int:
        shape = self.shapes.policy
        return 2 * shape.kv_layers * shape.kv_width * (self.compute_bytes if self.machine.gpu_memory else _FLOAT32)

    @property
    def checkpoint_bytes(self) -> int:
        job, policy, critic = self.job, self.shapes.policy, self.shapes.critic
        trained = _FLOAT32 * self._trained(policy)
        size = (trained if job.model.lora.rank else _FLOAT32 * policy.weights) + self._optimiser_state(policy)
        size += _FLOAT32 * self._trained(critic) + self._optimiser_state(critic) if critic else 0
        size += sum(self._of_role(each).checkpoint_bytes for each in self.shapes.roles if each.role.loss)
        size += trained * sum(bool(each.role.copies_policy_every) for each in self.shapes.roles)
        return size + (trained if job.needs(Need.REFERENCE) and job.algo.reference.follows_policy else 0)

    @property
    def traffic_bytes(self) -> int:
        """What FSDP2 moves of the policy in each micro-batch: two gathers of its weights, and its gradient's sum."""
        shape = self.shapes.policy
        return 2 * self._gathered_whole(shape) + _FLOAT32 * self._trained(shape) if self._shards > 1 else 0

    @property
    def _trains(self) -> bool:
        return self.kind == "train"

    @property
    def _generates(self) -> bool:
        job = self.job
        evaluates = (job.eval.every > 0 or job.eval.test) and job.eval.generate and not job.trains_reward_model
        return not self._trains or job.rollout.samples or evaluates

    @property
    def _is_sharded(self) -> bool:
        return self._trains and self.job.hardware.is_sharded(self.machine.ranks)

    @property
    def _shards(self) -> int:
        return self.job.hardware.shards(self.machine.ranks) if self._trains else 1

    @property
    def _is_offloaded(self) -> bool:
        return self.job.hardware.offload and self.machine.gpu_memory is not None

    @property
    def _prompt_tokens(self) -> int:
        limit = self.job.model.max_prompt_tokens
        if self.longest_row is None:
            return limit
        return self._in_context(self.longest_row) if self.job.rollout.gives else min(limit, self.longest_row)

    @property
    def _micro_batch_tokens(self) -> int:
        """The tokens of the largest micro-batch, which never splits an episode or a group that the loss needs whole."""
        job, prompt = self.job, self._prompt_tokens
        response = job.episode.max_tokens if job.has_env else job.sampling.max_tokens
        together = job.batch.samples if Need.GROUPS_TOGETHER in job.algo.loss_needs else 1
        episode = self._in_context(prompt + response)
        batch = job.batch.prompts * job.batch.samples * episode
        return max(min(job.batch.micro_batch_tokens(self.machine.device_type, prompt), batch), together * episode)

    @property
    def _tokens_per_rank(self) -> int:
        return -(-self._micro_batch_tokens // self.job.hardware.context_parallel)

    def _in_context(self, tokens: int) -> int:
        return min(tokens, self.shapes.policy.context or tokens)

    def _of_role(self, each: RoleShape) -> "Planner":
        """A planner for a run whose policy is that model, without any other."""
        job = copy.copy(self.job)  # `replace` would refuse a role's algorithm beside the policy's rollout strategy.
        own = {
            "model": each.spec,
            "algo": each.role.algorithm or job.algo,
            "optimizer": each.role.optimizer or job.optimizer,
        }
        for name, value in (own | _ALONE).items():
            object.__setattr__(job, name, value)
        return replace(self, job=job, shapes=Shapes(each.shape))

    def _role_state(self) -> Sizes:
        """Returns the unsharded size of each of `models`, with its optimiser and its reference."""
        sizes, policy, frozen = {}, self.job.model, set()
        for each in self.shapes.roles:
            own, spec = self._of_role(each), each.spec
            same_files = (spec.path, spec.revision, spec.quantize) == (policy.path, policy.revision, policy.quantize)
            shares_base = same_files and policy.lora.rank > 0 and not self._is_sharded
            if each.role.copies_policy_every and self._trains:
                size = _FLOAT32 * self._trained(each.shape)
            elif each.role.loss and self._trains:
                shared = own._frozen(each.shape) if shares_base and spec.lora.rank else 0
                size = sum(own._state().values()) * self._shards - shared
            else:
                size = 0 if shares_base or (spec.path, each.role.head) in frozen else own._frozen(each.shape)
                frozen.add((spec.path, each.role.head))
            sizes[f"models.{each.name}"] = size
        return sizes

    def _trained(self, shape: Shape) -> int:
        return shape.trained(self.job.model).weights

    def _optimiser_state(self, shape: Shape) -> int:
        trained, method = shape.trained(self.job.model), self.job.optimizer
        taken = sum(math.prod(matrix) * count for matrix, count in trained.hidden.items() if method.takes(matrix))
        return int(method.state_bytes() * taken) + 2 * _FLOAT32 * (trained.weights - taken)

    def _frozen(self, shape: Shape) -> int:
        """Returns the size of a model in the compute precision, with any matrices that stay in 4 bits."""
        packed = shape.packed_weights(self.job.model)
        return self.compute_bytes * (shape.weights - packed) + int(BYTES_PER_WEIGHT * packed)

    def _base(self, shape: Shape) -> int:
        """Returns the size of a trained model as it is loaded, without any adapter."""
        return self._frozen(shape) if self.job.model.lora.rank else _FLOAT32 * shape.weights

    def _gathered_whole(self, shape: Shape) -> int:
        """Returns the size of all that FSDP2 gathers of a trained model in one pass."""
        return self._frozen(shape) + (_FLOAT32 * self._trained(shape) if self.job.model.lora.rank else 0)

    def _loaded(self) -> Sizes:
        """Returns the unsharded size of each model in the update, without gradients and optimiser state."""
        job, shapes = self.job, self.shapes
        whole, is_lora = self._base(shapes.policy), job.model.lora.rank > 0
        if not self._trains:
            return {STATE: whole}
        reference, has_reference = job.algo.reference, job.needs(Need.REFERENCE)
        references = 0
        if has_reference and isinstance(reference, Following):
            references += _FLOAT32 * self._trained(shapes.policy)
        elif has_reference and (isinstance(reference, Soup) or not is_lora):
            references += _FLOAT32 * shapes.policy.weights
        if job.needs(Need.START) and not is_lora and not (has_reference and isinstance(reference, Frozen)):
            references += whole
        return {
            STATE: whole,
            "reference": references,
            "teacher": self.compute_bytes * shapes.teacher.weights if shapes.teacher else 0,
            "critic": self._base(shapes.critic) if shapes.critic else 0,
        }

    def _state(self) -> Sizes:
        """Returns this rank's share of the models, with the gradients and the optimiser's state."""
        sizes, copies = self._loaded(), 2 if self.job.model.lora.rank else 1  # An adapter is not among the loaded.
        for name, shape in ((STATE, self.shapes.policy), ("critic", self.shapes.critic)):
            sizes[name] += copies * _FLOAT32 * self._trained(shape) + self._optimiser_state(shape) if shape else 0
        return {name: size // self._shards for name, size in (sizes | self._role_state()).items()}

    def _models(self) -> Sizes:
        if self._trains:
            sizes = {} if self._is_offloaded else self._state()
        else:  # The engine has the weights. The policy stays in main memory, unless a reward reads it.
            reads = any(reward.reads_policy for reward in self.job.scorer().rewards.values())
            sizes = (self._loaded() if reads or not self.machine.gpu_memory else {}) | self._role_state()
        on_device = (each for each in self.shapes.frozen if each.device != "cpu" or not self.machine.gpu_memory)
        frozen_bytes = 2 if self.machine.gpu_memory and self.machine.has_bfloat16 else _FLOAT32
        return sizes | {"judges and reward models": frozen_bytes * sum(each.shape.weights for each in on_device)}

    def _engine_weights(self) -> Sizes:
        copies = isinstance(self.job.engine, Native) and self._generates
        second = self._trains and self.job.needs(Need.START_SAMPLES)
        whole = self._frozen(self.shapes.policy)
        if self._trains and not self._is_sharded:  # It shares the trainer's 4-bit matrices.
            whole -= int(BYTES_PER_WEIGHT * self.shapes.policy.packed_weights(self.job.model))
        served = {  # Frozen models from the same files have one engine.
            each.name if each.role.loss or each.role.copies_policy_every else each.spec.path: each.shape
            for each in self.shapes.roles
            if each.role.has_engine
        }
        others = {"the engines of `models`": self.compute_bytes * sum(shape.weights for shape in served.values())}
        return {"the engine's weights": copies * whole, "the starting model's engine": second * whole} | others

    def _libraries(self) -> Sizes:
        if not self.machine.gpu_memory:
            return {}
        nccl = _NCCL_BUFFERS if self.machine.ranks > 1 else 0
        vllm = _VLLM_OWN if isinstance(self.job.engine, Vllm) and self._generates else 0
        return {"CUDA and libraries": _CUDA_CONTEXT + nccl + vllm}

    def _activations(self, shape: Shape) -> Activations:
        needs = self.job.algo.loss_needs
        statistics = any(isinstance(need.of if isinstance(need, Old) else need, Statistic | Of) for need in needs)
        job, device = self.job, self.machine.device_type
        return Activations(shape, job.model, job.fast_path, self.compute_bytes, device, statistics, self._is_sharded)

    def _gathered(self, shape: Shape, *, with_gradient: bool) -> int:
        """Returns the weights that FSDP2 gathers: the embedding, the head, and the current and prefetched blocks."""
        if not self._is_sharded:
            return 0
        outer = self.compute_bytes * shape.outer_weights
        in_blocks = self._gathered_whole(shape) - outer
        block = in_blocks * shape.block_weights // max(1, shape.weights - shape.outer_weights)
        if not with_gradient:  # A unit is gathered into one buffer, and copied from there.
            return max(2 * outer, outer + 3 * block)
        if self.job.model.lora.rank:
            return outer + 3 * block
        # Beside the head's gradient, that of the block before waits in float32 to be summed. A block's own gradient
        # grows only as its activations are freed.
        return outer + self.compute_bytes * shape.largest_weight + 2 * block + _FLOAT32 * shape.block_weights

    def _updating(self) -> Sizes:
        if not self._trains:
            return {}
        tokens, shapes, job = self._tokens_per_rank, self.shapes, self.job
        trained = [shapes.policy, *([shapes.critic] if shapes.critic else [])]
        teacher_forward = self._activations(shapes.teacher).without_gradient(tokens) if shapes.teacher else 0
        sizes = {
            ACTIVATIONS: max(teacher_forward, sum(self._activations(shape).in_update(tokens) for shape in trained)),
            GATHERED: sum(self._gathered(shape, with_gradient=True) for shape in trained),
        }
        if self._is_sharded and not job.model.lora.rank:  # Last comes the embedding's and the head's gradient.
            last = {GATHERED: (self.compute_bytes + _FLOAT32) * shapes.policy.outer_weights}
            sizes = max(sizes, last, key=lambda each: sum(each.values()))
        unsummed = _FLOAT32 * sum(map(self._trained, trained)) // self._shards if job.hardware.replicas > 1 else 0
        dequantised = self.compute_bytes * shapes.policy.largest_packed(job.model)
        sizes |= {"gradients that wait for the other replicas": unsummed, "a dequantised matrix": dequantised}
        of_roles = [self._of_role(each)._updating() for each in shapes.roles if each.role.loss]
        return max(sizes, *of_roles, {}, key=lambda each: sum(each.values()))  # One model is trained at a time.

    def _working_memory(self) -> Sizes:
        """Returns the memory for forward passes, weight sync and decoding while the engine holds its KV cache."""
        shape = self.shapes.policy
        passes = [(each.shape, self._prompt_tokens + self.job.longest_response) for each in self.shapes.frozen]
        passes += [(shape, self._tokens_per_rank)] if self._trains else []
        passes += [(each.shape, self._tokens_per_rank) for each in self.shapes.roles]
        forward = max((self._activations(each).without_gradient(tokens) for each, tokens in passes), default=0)
        gathered = self._gathered(shape, with_gradient=False)
        # One weight at a time is merged in float32, or gathered.
        copies = 2 * _FLOAT32 if self.job.model.lora.rank else 2 * self.compute_bytes * self._is_sharded
        syncing = (copies + self.compute_bytes) * shape.largest_weight
        decoding = self._decoding() if isinstance(self.job.engine, Native) and self._generates else 0
        return {"working memory": max(forward + gathered, syncing, decoding)}

    def _concurrent_sequences(self) -> int:
        job = self.job
        training = -(-job.batch.prompts * job.batch.samples // self.machine.ranks) if self._trains else 0
        evaluated = (job.eval.problems or _EVALUATED_AT_ONCE) * job.eval.samples
        evaluating = min(_EVALUATED_AT_ONCE, -(-evaluated // self.machine.ranks))
        evaluates = not self._trains or job.eval.every or job.eval.test
        return min(getattr(job.engine, "max_sequences", 1), max(training, evaluating if evaluates else 1))

    def _decoding(self) -> int:
        """Returns the peak of the prefill or of sampling from all sequences' logits, whichever is larger."""
        shape, sequences = self.shapes.policy, self._concurrent_sequences()
        activations = self._activations(shape)
        is_paged = self.job.fast_path.without(*refused_in_decoding(shape.capabilities)).paged_cache
        at_once = PREFILL_TOKENS[self.machine.device_type] * (1 if is_paged else PADDED_PREFILLS)
        prompts = activations.without_gradient(at_once + self._prompt_tokens)
        return max(prompts, 16 * sequences * shape.vocabulary)

    def _generation(self, resident: int) -> tuple[EngineSpec, Sizes, float]:
        """Returns the engine with its KV cache sized, its peak memory, and how many sequences the cache holds."""
        engine, machine = self.job.engine, self.machine
        if not self._generates or not isinstance(engine, Native | VllmSpec):
            return engine, {}, math.inf
        taken = resident + sum(self._working_memory().values())
        if machine.gpu_memory:
            room = usable(machine.gpu_memory) - taken
        else:  # Other programs need main memory too.
            room = ((machine.host_memory - sum(self._host().values())) // machine.ranks_per_node - taken) // 2
        return self._native(engine, room) if isinstance(engine, Native) else self._vllm(engine, room)

    def _native(self, engine: Native, room: int) -> tuple[EngineSpec, Sizes, float]:
        longest = self._in_context(self._prompt_tokens + self.job.longest_response)
        per_token = max(1.0, HELD_PER_LIVE_TOKEN * self.cache_bytes_per_token)
        states = _FLOAT32 * self.shapes.policy.recurrent_state * self._concurrent_sequences()
        tokens = engine.cache_tokens or max(int((room - states) / per_token), longest)
        held = max(longest, min(tokens, self._concurrent_sequences() * longest))
        sizes = {"KV cache": int(held * per_token), "recurrent states": states}
        return replace(engine, cache_tokens=tokens), sizes, max(1, tokens / longest)

    def _vllm(self, engine: VllmSpec, room: int) -> tuple[EngineSpec, Sizes, float]:
        shape, total, parts = self.shapes.policy, self.machine.gpu_memory, engine.tensor_parallel
        weights = self.compute_bytes * shape.weights // parts
        if isinstance(engine, VllmServer) and engine.urls:
            return engine, {}, math.inf
        if not total:
            return engine, {"vLLM": weights + _VLLM_CPU_CACHE}, math.inf
        # It refuses to start without room for one sequence of the greatest length that the config allows.
        longest = self._in_context(self.job.model.max_prompt_tokens + self.job.longest_response)
        sequence = max(1, longest * self.cache_bytes_per_token // min(parts, shape.kv_heads))
        sequence += _FLOAT32 * shape.recurrent_state // parts
        fixed = weights + self._decoding() + _VLLM_OWN
        if not (share := engine.gpu_share):
            wanted = fixed + self._concurrent_sequences() * parts * sequence
            least = math.ceil(100 * (fixed + sequence) / total)
            share = max(least, min(math.ceil(100 * wanted / total), 100 * room // total)) / 100
        cache = int(share * total) - fixed
        sizes = {"vLLM's weights and working memory": fixed, "KV cache": max(cache, 0)}
        return replace(engine, gpu_share=min(share, 1.0)), sizes, cache / sequence

    def _host(self) -> Sizes:
        job, shape, ranks = self.job, self.shapes.policy, self.machine.ranks_per_node
        tokens = job.batch.prompts * job.batch.samples * (self._prompt_tokens + job.longest_response)
        always = {"libraries": ranks * _LIBRARIES[self.machine.device_type]}
        loading = {name: ranks * size for name, size in self._loading().items()}
        if not self._trains:
            return always | (loading if self.machine.gpu_memory else {})
        engine = job.engine
        running = {
            "episodes": _EPISODE_BYTES_PER_TOKEN * tokens,
            "offloaded state": ranks * sum(self._state().values()) if self._is_offloaded else 0,
            "a checkpoint as it is written": self._saving(),
        }
        if self.machine.gpu_memory:
            on_cpu = sum(each.shape.weights for each in self.shapes.frozen if each.device == "cpu")
            running["judges and reward models"] = ranks * _FLOAT32 * on_cpu
            if job.model.lora.rank and isinstance(engine, Vllm) and not engine.merge_lora:
                running["vLLM's weights while it sleeps"] = (
                    ranks * self.compute_bytes * shape.weights // engine.tensor_parallel
                )
        if not self.machine.gpu_memory and not self._is_sharded:  # They are counted as resident.
            return always | running
        merging = {"the result as its adapter is merged": self._merging() if job.model.lora.rank else 0}
        return always | max(loading, running, merging, key=lambda sizes: sum(sizes.values()))

    def _loading(self) -> Sizes:
        """Returns a rank's main memory while its models load."""
        job, shape, machine = self.job, self.shapes.policy, self.machine
        in_parts = self._trains and reads_in_parts(job, machine.ranks, on_gpu=machine.gpu_memory is not None)
        if in_parts and shape.can_be_read_in_parts:  # The file's pages, their copy, and that in float32.
            parts = 1 if shape.comes_quantised else self._shards  # It is dequantised whole.
            return {"one weight as it loads": 2 * _FLOAT32 * shape.largest_weight // parts}
        return {"models as they load, whole on every rank": sum(self._loaded().values())}

    def _saving(self) -> int:
        """Returns a node's main memory while a checkpoint is written. A sharded rank holds all files that it writes."""
        shape, machine = self.shapes.policy, self.machine
        if not (machine.gpu_memory or self._is_sharded):
            return 0
        writers = machine.ranks if self._is_sharded else 1
        on_node = min(writers, machine.ranks_per_node)
        buffers = on_node * min(_WRITE_BUFFERS, 3 * self._optimiser_state(shape) // self._shards)
        if self.job.model.lora.rank:
            return _FLOAT32 * self._trained(shape) + buffers
        by_node: Counter[int] = Counter()
        for writer, size in shape.files(writers):
            by_node[writer // on_node] += size
        held = max(by_node.values()) if self._is_sharded else self._largest_file(1)
        converted = min(held, on_node * self._largest_file(writers)) if shape.experts_per_token else 0
        return held + max(buffers, converted)  # Fused experts are copied back into their published layout.

    def _merging(self) -> int:
        shape = self.shapes.policy
        return 2 * self._largest_file(1) if shape.can_be_read_in_parts else _FLOAT32 * shape.weights

    def _largest_file(self, writers: int) -> int:
        return max(size for _, size in self.shapes.policy.files(writers))

    def _disk(self) -> Sizes:
        job, shapes = self.job, self.shapes
        others = [shapes.teacher, *(each.shape for each in shapes.frozen)]
        others += {each.role.path: each.shape for each in shapes.roles if each.role.path}.values()
        downloads = {"downloaded models": 2 * sum(each.weights for each in (shapes.policy, *others) if each)}
        if not self._trains:
            return downloads
        one, is_lora = self.checkpoint_bytes, job.model.lora.rank > 0
        at_once = job.checkpoint.keep_last + (job.checkpoint.keep_best and job.eval.every > 0) + 1
        merged = _FLOAT32 * shapes.policy.weights if is_lora else 0  # Otherwise it links to the last checkpoint's.
        merged += _FLOAT32 * sum(each.shape.weights for each in shapes.roles if each.role.loss)
        return {f"{at_once} checkpoints": at_once * one, "the merged result": merged} | downloads


def _used(sizes: Sizes) -> Sizes:
    return {name: int(size) for name, size in sizes.items() if size}
