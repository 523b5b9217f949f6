"""Checks of the engines: the log-probabilities of what they sample, against the plain computation's."""

import random
from collections import defaultdict
from contextlib import closing
from dataclasses import replace

import torch

from components.engines.base import Decoding, Engine, EngineContext, Request
from components.engines.spec import Native
from components.engines.vllm.spec import Vllm, why_unusable
from components.models.policy import Policy
from orchestrator.selftest.base import (
    ARCHITECTURES,
    Bench,
    Mismatch,
    NotHere,
    episode_of,
    largest,
    name_of,
    nudged,
    random_tokens,
    require_savings,
    within,
)

_LIMITS = {torch.float32: 1e-3, torch.bfloat16: 0.05}
"""Of the mean gap. Weights that are one `nudged` behind give about 0.3."""
_STOPS = range(250, 257)


def decoding(bench: Bench) -> str:
    """Long and short responses that join and leave, in a cache so small that some are sent back to wait."""
    errors: dict[torch.dtype, list[float]] = defaultdict(list)
    for architecture, rank in [*((name, 0) for name in ARCHITECTURES), ("qwen3", 4)]:
        for dtype in bench.dtypes:
            policy = bench.policy(architecture, dtype, rank=rank)
            policy.runner.savings = replace(policy.savings, cuda_graphs=False)
            engine = Native(max_sequences=12, cache_tokens=400).start(policy, bench.device, _STOPS)
            expected = ["paged_cache"] if policy.capabilities.structure.mixers else []
            require_savings(architecture, {name: why for name, why in engine.refused.items() if name not in expected})
            errors[dtype] += _gaps_over_syncs(bench, architecture, policy, engine, syncs=2 if rank else 1)
    return f"{len(ARCHITECTURES)} architectures and LoRA, {largest(errors)}"


def cuda_graphs(bench: Bench) -> str:
    if bench.device.type != "cuda":
        raise NotHere("it needs a GPU")
    errors: list[float] = []
    replays = 0
    for architecture, rank in [*((name, 0) for name in ARCHITECTURES), ("qwen3", 4)]:
        policy = bench.policy(architecture, bench.dtypes[-1], rank=rank)
        engine = Native(max_sequences=12).start(policy, bench.device, _STOPS)
        errors += _gaps_over_syncs(bench, architecture, policy, engine, syncs=2)
        if "paged_cache" in engine.refused:  # Padded batches are not recorded.
            continue
        if not engine.cuda_graphs or engine.cuda_graphs.failure or not engine.cuda_graphs.replays:
            raise Mismatch(
                f"no step of {architecture} was replayed: {engine.cuda_graphs and engine.cuda_graphs.failure}"
            )
        replays += engine.cuda_graphs.replays
    return f"{replays:,} replayed steps, {largest({bench.dtypes[-1]: errors})}"


def vllm(bench: Bench) -> str:
    return _vllm(bench, rank=0)


def vllm_lora(bench: Bench) -> str:
    return _vllm(bench, rank=8)


def _vllm(bench: Bench, rank: int) -> str:
    if reason := why_unusable():
        raise NotHere(reason)
    policy = bench.policy("qwen3", bench.dtypes[-1], rank=rank)
    with closing(
        Vllm(max_sequences=16, gpu_share=0.15).start(policy, bench.device, _STOPS, EngineContext(longest=512))
    ) as engine:
        gaps = _gaps_over_syncs(bench, "qwen3", policy, engine, syncs=3)
    return (
        f"three syncs{' with sleep and wake' if bench.device.type == 'cuda' else ''}, {largest({policy.dtype: gaps})}"
    )


@torch.no_grad()
def _gaps_over_syncs(bench: Bench, architecture: str, policy: Policy, engine: Engine, syncs: int) -> list[float]:
    rng, gaps = random.Random(0), []
    prompts = [tuple(random_tokens(rng, length)) for length in (1, 6, 9, 130)]
    requests = [Request(prompts[seed % 4], seed, Decoding(100 if seed % 5 else 6, 0.7)) for seed in range(20)]
    plain = bench.policy(architecture, torch.float32, fast=False, rank=policy.adapter.r if policy.adapter else 0)
    for version in range(syncs):
        nudged(plain, version + 1)
        engine.sync(nudged(policy, version + 1), version)
        completions = engine.generate(requests)
        engine.sleep()
        pairs = zip(requests, completions, strict=True)
        expected = plain([episode_of(request.prompt, done.tokens, 0.7) for request, done in pairs]).cpu()
        gap = (torch.tensor([value for done in completions for value in done.logprobs]) - expected).abs().mean()
        gaps.append(
            within(gap.item(), _LIMITS[policy.dtype], f"{architecture} in {name_of(policy.dtype)}, sync {version + 1}")
        )
    return gaps
