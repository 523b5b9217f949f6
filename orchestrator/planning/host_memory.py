"""The main memory that a node needs while models load, while they train and while they are saved."""

from collections import Counter

from components.engines.vllm.spec import Vllm
from orchestrator.planning.estimate import FLOAT32, Sizes, largest
from orchestrator.planning.machines import GB
from orchestrator.planning.mesh import reads_in_parts
from orchestrator.planning.model_memory import ModelMemory

_LIBRARIES = {"cpu": GB, "cuda": 3 * GB}
"""A rank's main memory before it has loaded anything."""
_EPISODE_BYTES_PER_TOKEN = 80
"""The controller's peak for each token of a batch. `make bench-controller` finds 47, and 77 with `rollout=async`."""
_WRITE_BUFFERS = 3 * 2**28
"""What `save_tensors` holds while it writes an optimiser's state."""


def host_memory(policy: ModelMemory) -> Sizes:
    """Returns the peak of a node, without what a rank on the CPU counts as device memory."""
    job, shape, ranks = policy.job, policy.shape, policy.machine.ranks_per_node
    tokens = job.batch.prompts * job.batch.samples * (policy.prompt_tokens + job.longest_response)
    always = {"libraries": ranks * _LIBRARIES[policy.machine.device_type]}
    loading = {name: ranks * size for name, size in _loading(policy).items()}
    if not policy.trains:
        return always | (loading if policy.machine.gpu_memory else {})
    engine = job.engine
    running = {
        "episodes": _EPISODE_BYTES_PER_TOKEN * tokens,
        "offloaded state": ranks * sum(policy.state().values()) if policy.is_offloaded else 0,
        "a checkpoint as it is written": _saving(policy),
    }
    if policy.machine.gpu_memory:
        on_cpu = sum(each.shape.weights for each in policy.shapes.frozen if each.device == "cpu")
        running["judges and reward models"] = ranks * FLOAT32 * on_cpu
        if policy.is_lora and isinstance(engine, Vllm) and not engine.merge_lora:
            running["vLLM's weights while it sleeps"] = (
                ranks * policy.compute_bytes * shape.weights // engine.tensor_parallel
            )
    if not policy.machine.gpu_memory and not policy.is_sharded:  # They are counted as resident.
        return always | running
    merging = {"the result as its adapter is merged": _merging(policy) if policy.is_lora else 0}
    return always | largest(loading, running, merging)


def _loading(policy: ModelMemory) -> Sizes:
    """Returns a rank's main memory while its models load."""
    job, shape, machine = policy.job, policy.shape, policy.machine
    in_parts = policy.trains and reads_in_parts(job, machine.ranks, on_gpu=machine.gpu_memory is not None)
    if in_parts and shape.can_be_read_in_parts:  # The file's pages, their copy, and that in float32.
        parts = 1 if shape.comes_quantised else policy.shards  # It is dequantised whole.
        return {"one weight as it loads": 2 * FLOAT32 * shape.largest_weight // parts}
    return {"models as they load, whole on every rank": sum(policy.loaded().values())}


def _saving(policy: ModelMemory) -> int:
    """Returns a node's main memory while a checkpoint is written. A sharded rank holds all files that it writes."""
    shape, machine = policy.shape, policy.machine
    if not (machine.gpu_memory or policy.is_sharded):
        return 0
    writers = machine.ranks if policy.is_sharded else 1
    on_node = min(writers, machine.ranks_per_node)
    buffers = on_node * min(_WRITE_BUFFERS, 3 * policy.optimiser_state(shape) // policy.shards)
    if policy.is_lora:
        return policy.trained(shape) + buffers
    by_node: Counter[int] = Counter()
    for writer, size in shape.files(writers):
        by_node[writer // on_node] += size
    held = max(by_node.values()) if policy.is_sharded else _largest_file(policy, 1)
    converted = min(held, on_node * _largest_file(policy, writers)) if shape.experts_per_token else 0
    return held + max(buffers, converted)  # Fused experts are copied back into their published layout.


def _merging(policy: ModelMemory) -> int:
    shape = policy.shape
    return 2 * _largest_file(policy, 1) if shape.can_be_read_in_parts else FLOAT32 * shape.weights


def _largest_file(policy: ModelMemory, writers: int) -> int:
    return max(size for _, size in policy.shape.files(writers))
