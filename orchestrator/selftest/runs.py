"""Checks that are whole runs: offload, several ranks and the rehearsal."""

from typing import Any

import torch

from orchestrator.config.compose import compose
from orchestrator.launch import launch
from orchestrator.runs.folder import RunFolder
from orchestrator.selftest.base import Bench, Mismatch, NotHere, within

_TWO_STEPS = (
    *("reward=random", "verifier=exact", "engine=native", "hardware.precision=float32", "steps=2", "eval.every=0"),
    *("batch.prompts=4", "batch.samples=4", "optim.lr=1e-4", "fast_path.flex_attention=false"),
)
_LEARNED = 0.7


def offload(bench: Bench) -> str:
    """On a GPU the model is large enough that its training state shows in the peak."""
    on_gpu = bench.device.type == "cuda"
    large = {"hidden_size": 1024, "intermediate_size": 2048, "num_hidden_layers": 12, "initializer_range": 0.02}
    model = f"model.path={bench.model('llama', **large if on_gpu else {})}"
    offloaded = _train(bench, "offloaded", *_TWO_STEPS, model, "hardware.offload=true")
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    expected = _train(bench, "resident", *_TWO_STEPS, model)
    words = f"gradient norms within {_compare(offloaded, expected, 'offload'):.1e}"
    less, more = offloaded[-1]["memory/peak_gb"], expected[-1]["memory/peak_gb"]
    if on_gpu and less > 0.7 * more:
        raise Mismatch(f"the peak was {less:.2f} GB with offload, and {more:.2f} GB without")
    return f"{words}, {less:.2f} GB against {more:.2f}" if on_gpu else words


def ddp(bench: Bench) -> str:
    return _ranks(bench, "ddp")


def fsdp(bench: Bench) -> str:
    return _ranks(bench, "fsdp")


def _ranks(bench: Bench, strategy: str) -> str:
    if bench.gpus == 1:
        raise NotHere("it needs two GPUs")
    ranks = bench.gpus or 2
    found = _train(bench, "several", *_TWO_STEPS, f"hardware.strategy={strategy}", f"hardware.devices={ranks}")
    error = _compare(found, _train(bench, "one", *_TWO_STEPS), strategy)
    return f"{ranks} ranks against one, gradient norms within {error:.1e}"


def rehearsal(bench: Bench) -> str:
    """`model=tiny data=toy`, with the engine and the precision that a run gets by default."""
    first, *_, last = _train(bench, "rehearsal")
    words = f"pass@1 from {first['eval/pass_at_1']:.0%} to {last['eval/pass_at_1']:.0%} in {last['step']} steps"
    if last["eval/pass_at_1"] < _LEARNED:
        raise Mismatch(f"{words}, where {_LEARNED:.0%} is expected")
    return words


def _train(bench: Bench, name: str, *overrides: str) -> list[dict[str, Any]]:
    hardware = "hardware=gpu" if bench.gpus else "hardware=cpu"
    folder = RunFolder(bench.folder / name)
    if launch(compose(["model=tiny", "data=toy", "tracking.enabled=false", hardware, *overrides]), path=folder.path):
        raise Mismatch("the run ended as {}: {}".format(*folder.status()))
    return folder.metrics()


def _compare(found: list[dict[str, Any]], expected: list[dict[str, Any]], case: str) -> float:
    pairs = zip(found[1:], expected[1:], strict=True)
    errors = [abs(ours["optim/grad_norm"] / theirs["optim/grad_norm"] - 1) for ours, theirs in pairs]
    return max(within(error, 1e-3, f"the gradient's norm under {case}") for error in errors)
