"""Describes a memory estimate in sentences, for `plan` and for the error of a run that cannot fit."""

from components.engines.spec import Native
from components.engines.vllm.spec import VllmSpec
from orchestrator.planning.estimate import Estimate, Sizes, usable
from orchestrator.planning.machines import GB


def gigabytes(size: float) -> str:
    return f"{size / GB:,.1f} GB"


def cache_words(estimate: Estimate) -> str:
    """Describes the size of the KV cache, or returns an empty string if Baton does not size the engine's cache."""
    engine = estimate.engine
    if isinstance(engine, Native) and engine.cache_tokens:
        return f"a KV cache of up to {engine.cache_tokens:,} tokens"
    if isinstance(engine, VllmSpec) and engine.gpu_share and estimate.machine.gpu_memory:
        return f"{engine.gpu_share:.0%} of each of its GPUs"
    return ""


def why_not(estimate: Estimate) -> list[str]:
    """Returns a sentence for each kind of memory that is too small."""
    machine, reasons = estimate.machine, []
    larger = max(estimate.updating, estimate.generating, key=lambda sizes: sum(sizes.values()))
    on_device = estimate.resident | larger
    if machine.gpu_memory and not estimate.fits_gpu:
        needed, free = gigabytes(estimate.gpu_peak), gigabytes(usable(machine.gpu_memory))
        reasons.append(f"Each GPU needs about {needed}, and {free} of it can be used: {_largest(on_device)}.")
    if not estimate.fits_host:
        by_ranks = (
            {} if machine.gpu_memory else {name: size * machine.ranks_per_node for name, size in on_device.items()}
        )
        needed, free = gigabytes(estimate.host_peak), gigabytes(machine.host_memory)
        parts = _largest(estimate.host | by_ranks)
        reasons.append(f"Each machine needs about {needed} of main memory, and has {free}: {parts}.")
    if estimate.cached_sequences < 1:
        reasons.append(f"With {cache_words(estimate)}, vLLM has no room for its weights and one whole sequence.")
    return reasons


def what_to_set(settings: list[list[str]]) -> str:
    if not settings:
        return (
            "No setting makes it fit. Choose a smaller model, or lower sampling.max_tokens and model.max_prompt_tokens."
        )
    return "It fits with:\n" + "\nor with:\n".join(f"  {' '.join(overrides)}" for overrides in settings)


def _largest(sizes: Sizes) -> str:
    ranked = sorted(sizes.items(), key=lambda pair: -pair[1])[:4]
    return ", ".join(f"{gigabytes(size)} for {name}" for name, size in ranked)
