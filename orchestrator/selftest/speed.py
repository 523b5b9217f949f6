"""One figure each for the update and for decoding, on random weights in a real model's shape."""

import random
import statistics
import time
from collections.abc import Callable

import torch
from transformers import AutoModelForCausalLM

from components.engines.base import Decoding, Request
from components.engines.spec import Native
from components.models.fast.flex import Flex
from components.models.policy import Policy
from components.models.spec import ModelSpec
from orchestrator.planning.shapes import config_of
from orchestrator.selftest.base import Bench, episode_of, name_of, random_tokens

_LARGE_GPU = 60 * 10**9


def speed(bench: Bench) -> str:
    on_gpu = bench.device.type == "cuda"
    name = "Qwen/Qwen3-0.6B" if on_gpu else "HuggingFaceTB/SmolLM2-135M-Instruct"
    is_large = on_gpu and torch.cuda.get_device_properties(bench.device).total_memory > _LARGE_GPU
    length = 16_384 if is_large else 2048 if on_gpu else 256
    sequences, new_tokens, rounds = (128, 256, 3) if is_large else (32, 64, 3) if on_gpu else (32, 8, 1)
    with bench.device:
        model = AutoModelForCausalLM.from_config(config_of(ModelSpec(name)), dtype=torch.float32)
    policy, rng = Policy(model, bench.dtypes[-1]), random.Random(0)
    if on_gpu:
        policy.use_flex(print)
    for weight in policy.parameters():
        weight.grad = torch.zeros_like(weight)
    episode = episode_of([0], random_tokens(rng, length))
    updating = _seconds(bench, lambda: policy([episode]).sum().backward(), rounds)

    engine = Native().start(policy, bench.device, ())
    engine.sync(policy, version=0)
    prompts = [tuple(random_tokens(rng, 32)) for _ in range(sequences // 8)]
    requests = [Request(prompts[seed // 8], seed, Decoding(new_tokens)) for seed in range(sequences)]
    decoding = _seconds(bench, lambda: engine.generate(requests), rounds)
    kernel = ", without FlexAttention" if isinstance(policy.runner.flex, Flex) and policy.runner.flex.failure else ""
    return (
        f"{name.partition('/')[2]}'s shape in {name_of(policy.dtype)}: forward and backward {length / updating:,.0f} "
        f"tokens/s at {length:,} tokens{kernel}; decoding {sequences * new_tokens / decoding:,.0f} tokens/s in "
        f"{sequences} sequences"
    )


def _seconds(bench: Bench, work: Callable[[], object], rounds: int) -> float:
    """The median, after one round in which kernels compile."""
    seconds = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        work()
        if bench.device.type == "cuda":
            torch.cuda.synchronize(bench.device)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])
