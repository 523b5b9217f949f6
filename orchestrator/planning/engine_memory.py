"""The memory that generation takes, and the size of the KV cache that fits beside the trainer."""

import math
from dataclasses import dataclass, field, replace

from components.engines.base import EngineSpec
from components.engines.native.capabilities import refused_in_decoding
from components.engines.native.kv_cache import HELD_PER_LIVE_TOKEN
from components.engines.native.plain_decoder import PADDED_PREFILLS
from components.engines.native.served_model import PREFILL_TOKENS
from components.engines.spec import Native
from components.engines.vllm.spec import VllmServer, VllmSpec
from components.models.quantization.nf4 import BYTES_PER_WEIGHT
from components.types.needs import Need
from orchestrator.planning.estimate import FLOAT32, Sizes, usable
from orchestrator.planning.machines import GB
from orchestrator.planning.model_memory import ModelMemory

VLLM_OWN = int(1.5 * GB)
"""What vLLM holds on a GPU beside weights, activations and its KV cache."""
_VLLM_CPU_CACHE = 2**30
_EVALUATED_AT_ONCE = 256


@dataclass(frozen=True)
class SizedEngine:
    spec: EngineSpec
    """With the size of its KV cache filled in."""
    peak: Sizes = field(default_factory=dict)
    cached_sequences: float = math.inf
    """How many sequences of the greatest length its cache has room for."""


def generates(policy: ModelMemory) -> bool:
    job = policy.job
    evaluates = (job.eval.every > 0 or job.eval.test) and job.eval.generate and not job.trains_reward_model
    return not policy.trains or job.rollout.samples or evaluates


def cache_bytes_per_token(policy: ModelMemory) -> int:
    shape = policy.shape
    return 2 * shape.kv_layers * shape.kv_width * (policy.compute_bytes if policy.machine.gpu_memory else FLOAT32)


def engine_weights(policy: ModelMemory) -> Sizes:
    copies = isinstance(policy.job.engine, Native) and generates(policy)
    second = policy.trains and policy.job.needs(Need.START_SAMPLES)
    whole = policy.frozen(policy.shape)
    if policy.trains and not policy.is_sharded:  # It shares the trainer's 4-bit matrices.
        whole -= int(BYTES_PER_WEIGHT * policy.shape.packed_weights(policy.job.model))
    served = {  # Frozen models from the same files have one engine.
        each.name if each.role.loss or each.role.copies_policy_every else each.spec.path: each.shape
        for each in policy.shapes.roles
        if each.role.has_engine
    }
    others = {"the engines of `models`": policy.compute_bytes * sum(shape.weights for shape in served.values())}
    return {"the engine's weights": copies * whole, "the starting model's engine": second * whole} | others


def working_memory(policy: ModelMemory) -> Sizes:
    """Returns the memory for forward passes, weight sync and decoding while the engine holds its KV cache."""
    shape = policy.shape
    passes = [(each.shape, policy.prompt_tokens + policy.job.longest_response) for each in policy.shapes.frozen]
    passes += [(shape, policy.tokens_per_rank)] if policy.trains else []
    passes += [(each.shape, policy.tokens_per_rank) for each in policy.shapes.roles]
    forward = max((policy.activations(each).without_gradient(tokens) for each, tokens in passes), default=0)
    gathered = policy.gathered(shape)
    # One weight at a time is merged in float32, or gathered.
    copies = 2 * FLOAT32 if policy.is_lora else 2 * policy.compute_bytes * policy.is_sharded
    syncing = (copies + policy.compute_bytes) * shape.largest_weight
    decoding = _decoding(policy) if isinstance(policy.job.engine, Native) and generates(policy) else 0
    return {"working memory": max(forward + gathered, syncing, decoding)}


def _concurrent_sequences(policy: ModelMemory) -> int:
    job = policy.job
    training = -(-job.batch.prompts * job.batch.samples // policy.machine.ranks) if policy.trains else 0
    evaluated = (job.eval.problems or _EVALUATED_AT_ONCE) * job.eval.samples
    evaluating = min(_EVALUATED_AT_ONCE, -(-evaluated // policy.machine.ranks))
    evaluates = not policy.trains or job.eval.every or job.eval.test
    return min(getattr(job.engine, "max_sequences", 1), max(training, evaluating if evaluates else 1))


def _decoding(policy: ModelMemory) -> int:
    """Returns the peak of the prefill or of sampling from all sequences' logits, whichever is larger."""
    shape, sequences = policy.shape, _concurrent_sequences(policy)
    activations = policy.activations(shape)
    is_paged = policy.job.fast_path.without(*refused_in_decoding(shape.capabilities)).paged_cache
    at_once = PREFILL_TOKENS[policy.machine.device_type] * (1 if is_paged else PADDED_PREFILLS)
    prompts = activations.without_gradient(at_once + policy.prompt_tokens)
    return max(prompts, 16 * sequences * shape.vocabulary)


def sized_engine(policy: ModelMemory, taken: int, host: int) -> SizedEngine:
    """Gives the KV cache the room that `taken` bytes on the device and `host` bytes in main memory leave."""
    engine, machine = policy.job.engine, policy.machine
    if not generates(policy) or not isinstance(engine, Native | VllmSpec):
        return SizedEngine(engine)
    if machine.gpu_memory:
        room = usable(machine.gpu_memory) - taken
    else:  # Other programs need main memory too.
        room = ((machine.host_memory - host) // machine.ranks_per_node - taken) // 2
    return _native(policy, engine, room) if isinstance(engine, Native) else _vllm(policy, engine, room)


def _native(policy: ModelMemory, engine: Native, room: int) -> SizedEngine:
    longest = policy.in_context(policy.prompt_tokens + policy.job.longest_response)
    per_token = max(1.0, HELD_PER_LIVE_TOKEN * cache_bytes_per_token(policy))
    states = FLOAT32 * policy.shape.recurrent_state * _concurrent_sequences(policy)
    tokens = engine.cache_tokens or max(int((room - states) / per_token), longest)
    held = max(longest, min(tokens, _concurrent_sequences(policy) * longest))
    sizes = {"KV cache": int(held * per_token), "recurrent states": states}
    return SizedEngine(replace(engine, cache_tokens=tokens), sizes, max(1, tokens / longest))


def _vllm(policy: ModelMemory, engine: VllmSpec, room: int) -> SizedEngine:
    shape, total, parts = policy.shape, policy.machine.gpu_memory, engine.tensor_parallel
    weights = policy.compute_bytes * shape.weights // parts
    if isinstance(engine, VllmServer) and engine.urls:
        return SizedEngine(engine)
    if not total:
        return SizedEngine(engine, {"vLLM": weights + _VLLM_CPU_CACHE})
    # It refuses to start without room for one sequence of the greatest length that the config allows.
    longest = policy.in_context(policy.job.model.max_prompt_tokens + policy.job.longest_response)
    sequence = max(1, longest * cache_bytes_per_token(policy) // min(parts, shape.kv_heads))
    sequence += FLOAT32 * shape.recurrent_state // parts
    fixed = weights + _decoding(policy) + VLLM_OWN
    if not (share := engine.gpu_share):
        wanted = fixed + _concurrent_sequences(policy) * parts * sequence
        least = math.ceil(100 * (fixed + sequence) / total)
        share = max(least, min(math.ceil(100 * wanted / total), 100 * room // total)) / 100
    cache = int(share * total) - fixed
    sizes = {"vLLM's weights and working memory": fixed, "KV cache": max(cache, 0)}
    return SizedEngine(replace(engine, gpu_share=min(share, 1.0)), sizes, cache / sequence)
