"""The share of its time that the trainer waits for generation, with long-tailed response lengths.

    python benchmarks/idle_share.py [overrides]      # such as engine=vllm_server

The model is a small random Llama that ends a response with a chance of about 1 in 40 at each token, so the longest
of a batch is about four times the mean. The reward is random, so nearly every group is trained.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from components.models.tiny import tiny_tokenizer
from orchestrator.config.compose import compose
from orchestrator.console import columns
from orchestrator.launch import launch
from orchestrator.runs.folder import RunFolder

STRATEGIES = ("group", "partial_rollout", "async")
WARM_UP = 3
SETTINGS = (
    "data=toy reward=random verifier=none steps=15 batch.prompts=8 batch.samples=4 sampling.max_tokens=256 "
    "optim.lr=1e-6 eval.every=0 checkpoint.every=0 tracking.enabled=false "
    "hardware.precision=float32 hardware.threads=1"
)


def save_model(folder: Path) -> None:
    torch.manual_seed(0)
    shape = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 4, "num_attention_heads": 4}
    config = LlamaConfig(vocab_size=257, bos_token_id=None, eos_token_id=list(range(251, 257)), **shape)
    LlamaForCausalLM(config).save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)


def measure(strategy: str, scratch: Path) -> list[str]:
    run = RunFolder(scratch / strategy)
    overrides = [*SETTINGS.split(), f"model.path={scratch / 'model'}", f"rollout={strategy}", *sys.argv[1:]]
    with contextlib.redirect_stdout(io.StringIO()):
        launch(compose(overrides), path=run.path)
    lines = run.metrics()[1 + WARM_UP :]

    def total(name: str) -> float:
        return sum(line.get(name) or 0 for line in lines)

    return [
        strategy,
        f"{total('time/generate') / total('time/step'):.0%}",
        f"{total('time/step') / len(lines):.2f}",
        f"{total('tokens/generated') / total('time/step'):.0f}",
        f"{total('length/mean') / len(lines):.0f}, {total('length/max') / len(lines):.0f}",
        f"{total('staleness/mean') / len(lines):.1f}",
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        save_model(Path(scratch, "model"))
        header = ["rollout", "trainer idle", "s/step", "tokens/s", "mean, longest response", "mean staleness"]
        print(columns([header, *(measure(strategy, Path(scratch)) for strategy in STRATEGIES)]))
