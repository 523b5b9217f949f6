"""Finds settings under which a run fits in memory, and a split of the GPUs between the trainer and vLLM servers."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from components.engines.spec import Native
from components.engines.vllm.spec import Vllm, VllmServer, VllmSpec
from orchestrator.planning.engine_memory import cache_bytes_per_token
from orchestrator.planning.machines import Gpu
from orchestrator.planning.planner import Planner

_GPUS_PER_NODE = 8
_ENOUGH_SEQUENCES = 4
"""A cache with room for fewer of the longest sequences works, but too slowly to be advised."""
_TRAINING_EFFICIENCY, _DECODING_EFFICIENCY = 0.4, 0.6
"""The assumed shares of a GPU's peak arithmetic, and of its memory's bandwidth."""
_USUAL_PROMPT_TOKENS = 256


@dataclass(frozen=True)
class Change:
    """Some overrides, and their effect on a planner. Changes with a lower `cost` are suggested first."""

    overrides: tuple[str, ...] = ()
    cost: float = 0.0
    ranks: tuple[int, int] | None = None
    """The number of ranks per node and the number of nodes."""
    values: tuple[tuple[str, Any], ...] = ()

    def applied(self, planner: Planner) -> Planner:
        job = planner.job
        for key, value in self.values:
            job = _with_value(job, key, value)
        machine = planner.machine.with_ranks(*self.ranks) if self.ranks else planner.machine
        return replace(planner, job=job, machine=machine)


def settings_that_fit(planner: Planner) -> list[list[str]]:
    """Returns the cheapest overrides that fit, and if those add GPUs, also the cheapest that add none."""
    choices = [
        _micro_batches(planner),
        _gradient_checkpointing(planner),
        _state(planner),
        _engines(planner),
        _ranks(planner),
    ]
    combinations = sorted(
        itertools.product(*map(list, choices)), key=lambda changes: sum(each.cost for each in changes)
    )
    found: dict[bool, list[str]] = {}
    for changes in combinations:
        if (has_more_gpus := changes[-1].ranks is not None) in found:
            continue
        changed = planner
        for change in changes:
            changed = change.applied(changed)
        if (
            _can_run(changed)
            and (estimate := changed.estimate()).fits
            and estimate.cached_sequences >= _min_cached_sequences(changed)
        ):
            found[has_more_gpus] = [word for change in reversed(changes) for word in change.overrides]
            if not has_more_gpus and len(found) == 1:
                break
    return list(found.values())


@dataclass(frozen=True)
class Split:
    generation_share: float
    """The share of a step's GPU time that goes to generation."""
    trainer_gpus: int
    server_gpus: int
    overrides: list[str]


def split_between_trainer_and_servers(planner: Planner, gpu: Gpu, gpus_per_node: int) -> Split | None:
    """Returns the split of a node's GPUs that fits and gives the shortest step, or None if none fits."""
    splits = []
    for parallel, ranks in itertools.product((1, 2, 4), range(1, gpus_per_node)):
        engine = VllmServer(max_sequences=getattr(planner.job.engine, "max_sequences", 256), tensor_parallel=parallel)
        values = (("engine", engine), ("hardware.strategy", "fsdp"))
        machine = replace(planner.machine, ranks_per_node=ranks)
        changed = replace(Change(values=values).applied(planner), machine=machine)
        if not planner.job.hardware.fits_mesh(machine.ranks):
            continue
        estimate, servers = changed.estimate(), gpus_per_node - ranks
        if servers % parallel or not estimate.fits or estimate.cached_sequences < _ENOUGH_SEQUENCES:
            continue
        generating = _generating_seconds(changed, gpu, estimate.server["KV cache"] * parallel)
        training = _training_seconds(changed, gpu)
        overrides = ["engine=vllm_server", "hardware.strategy=fsdp", f"hardware.devices={ranks}"]
        overrides += [f"engine.tensor_parallel={parallel}"] if parallel > 1 else []
        overrides += (
            [f"hardware.sbatch.gpus-per-node={gpus_per_node}"] if hasattr(planner.job.hardware, "sbatch") else []
        )
        # A tenth is assumed lost for each doubling of the GPUs that share one engine.
        step = max(generating * 1.1 ** (parallel.bit_length() - 1) / servers, training / ranks)
        splits.append((step, Split(generating / (generating + training), ranks, servers, overrides)))
    return min(splits, key=lambda pair: pair[0])[1] if splits else None


def _mean_context(planner: Planner) -> float:
    job = planner.job
    return _USUAL_PROMPT_TOKENS + (job.episode.max_tokens if job.has_env else job.sampling.max_tokens) / 2


def _forward_flops(planner: Planner) -> float:
    shape = planner.shapes.policy
    return 2 * shape.active_weights + 4 * shape.kv_layers * shape.query_width * _mean_context(planner)


def _training_seconds(planner: Planner, gpu: Gpu) -> float:
    """Returns the time that one GPU takes to train on one token."""
    model = planner.job.model
    passes = (2 if model.lora.rank else 3) + model.gradient_checkpointing
    return passes * _forward_flops(planner) / (_TRAINING_EFFICIENCY * gpu.teraflops * 1e12)


def _generating_seconds(planner: Planner, gpu: Gpu, cache_bytes: int) -> float:
    """Returns the GPU time per generated token, which reads its own KV cache and its share of the weights."""
    own = cache_bytes_per_token(planner.policy) * _mean_context(planner)
    batch = min(getattr(planner.job.engine, "max_sequences", 1), cache_bytes / max(own, 1))
    read = own + planner.policy.compute_bytes * planner.shapes.policy.weights / batch
    computing = _forward_flops(planner) / (_TRAINING_EFFICIENCY * gpu.teraflops * 1e12)
    return max(read / (_DECODING_EFFICIENCY * gpu.terabytes_per_second * 1e12), computing)


def _setting(key: str, value: Any, cost: float) -> Change:
    shown = "null" if value is None else str(value).lower()
    return Change((f"{key}={shown}",), cost, values=((key, value),))


def _joined(*changes: Change) -> Change:
    overrides = tuple(word for change in changes for word in change.overrides)
    values = tuple(pair for change in changes for pair in change.values)
    return Change(overrides, sum(change.cost for change in changes), changes[0].ranks, values)


def _micro_batches(planner: Planner) -> Iterator[Change]:
    yield Change()
    present = planner.job.batch.micro_batch_tokens(planner.machine.device_type)
    if planner.kind != "train":
        return
    for halvings in (1, 2, 3):
        yield _setting("batch.max_tokens", max(1, present >> halvings), halvings / 2)


def _gradient_checkpointing(planner: Planner) -> Iterator[Change]:
    yield Change()
    if planner.kind == "train" and not planner.job.model.gradient_checkpointing:
        yield _setting("model.gradient_checkpointing", True, 1.2)


def _state(planner: Planner) -> Iterator[Change]:
    """Yields ways to shrink the training state.

    Sharding comes first, since LoRA and a 4-bit base change results and offload is slow.
    """
    job, machine = planner.job, planner.machine
    yield Change()
    if planner.kind != "train":
        return
    sharding = [Change()]
    if machine.gpu_memory and machine.ranks > 1 and not job.hardware.is_sharded(machine.ranks):
        sharding.append(_setting("hardware.strategy", "fsdp", 2))
    last_resorts = [] if job.model.lora.rank else [_setting("model.lora.rank", 16, 20)]
    if machine.gpu_memory and not job.hardware.offload:
        offload = _setting("hardware.offload", True, 24)
        last_resorts += [offload, *(_joined(each, offload) for each in last_resorts)]
    if machine.gpu_memory and not job.model.quantize:
        adapter = [] if job.model.lora.rank else [_setting("model.lora.rank", 16, 20)]
        last_resorts.append(_joined(*adapter, _setting("model.quantize", "nf4", 30)))
    yield from sharding[1:]
    yield from (_joined(first, second) for first in sharding for second in last_resorts)


def _engines(planner: Planner) -> Iterator[Change]:
    engine = planner.job.engine
    own = [Change()]
    if isinstance(engine, Native) and engine.cache_tokens:
        own.append(_setting("engine.cache_tokens", None, 0.1))
    if isinstance(engine, Vllm) and engine.gpu_share:
        own.append(_setting("engine.gpu_share", None, 0.1))
    yield from own
    if not planner.machine.gpu_memory or planner.shapes.policy.tower_weights:
        return
    if isinstance(engine, VllmServer):
        first = Change()
    else:
        first = Change(("engine=vllm",), 0.2 if isinstance(engine, Vllm) else 3, values=(("engine", Vllm()),))
        yield first
    yield from (_joined(first, _setting("engine.tensor_parallel", gpus, gpus / 4)) for gpus in (2, 4, 8))


def _ranks(planner: Planner) -> Iterator[Change]:
    machine, hardware = planner.machine, planner.job.hardware
    yield Change()
    sharded = (("hardware.strategy", "fsdp"),)
    if not machine.gpu_memory:
        return
    is_slurm = hasattr(hardware, "sbatch")
    for ranks in (2, 4, _GPUS_PER_NODE):
        if ranks > machine.ranks_per_node:
            overrides = ("hardware.strategy=fsdp", f"hardware.devices={ranks}")
            yield Change(overrides, 4 + ranks, (ranks, machine.nodes), sharded)
    for nodes in (2, 4, 8, 16):
        if nodes > machine.nodes:
            first = (
                ("hardware.strategy=fsdp", f"hardware.devices={_GPUS_PER_NODE}") if is_slurm else ("hardware=nodes",)
            )
            yield Change((*first, f"hardware.nodes={nodes}"), 12 + nodes, (_GPUS_PER_NODE, nodes), sharded)


def _can_run(planner: Planner) -> bool:
    engine = planner.job.engine
    if not planner.job.hardware.fits_mesh(planner.machine.ranks):
        return False
    if not isinstance(engine, VllmSpec):
        return True
    ranks_divide = isinstance(engine, VllmServer) or planner.machine.ranks_per_node % engine.tensor_parallel == 0
    return ranks_divide and planner.shapes.policy.heads % engine.tensor_parallel == 0


def _min_cached_sequences(planner: Planner) -> int:
    return min(_ENOUGH_SEQUENCES, planner.job.batch.prompts * planner.job.batch.samples)


def _with_value(settings: Any, key: str, value: Any) -> Any:
    name, _, rest = key.partition(".")
    # A copy, and not `replace`: these values are valid, and checking a whole job again would take most of the time.
    changed = copy.copy(settings)
    object.__setattr__(changed, name, _with_value(getattr(settings, name), rest, value) if rest else value)
    return changed
