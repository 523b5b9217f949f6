"""Generation alone: the native engine, `transformers`' generate, and vLLM through Baton's in-process engine."""

import itertools
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.speed import baton_side, workloads
from benchmarks.speed.setting import Setting, spread
from benchmarks.speed.workloads import Workload
from orchestrator.console import columns

_CPU_VLLM = Path(".venv-vllm/bin/python")


def show(setting: Setting) -> None:
    sides = {"native": sys.executable, "transformers": sys.executable}
    if vllm := setting.vllm_python or (sys.executable if setting.vllm else _CPU_VLLM.exists() and str(_CPU_VLLM)):
        sides["vllm"] = vllm
    rates = defaultdict(list)
    for seed, (side, python) in itertools.product(range(setting.rounds), sides.items()):
        for name, rate in setting.call("generation:measure", python, side=side, seed=seed)["rates"].items():
            rates[name, side].append(rate)
    rows = [[each.name, each.shape, *(spread(rates[each.name, side]) for side in sides)] for each in _distinct(setting)]
    print(f"Generation alone: new tokens a second\n{columns([['workload', '', *sides], *rows])}")
    if not vllm:
        print("vLLM is left out: it is not installed. `make test-vllm` sets up a CPU build.")


def measure(shared: dict[str, Any], side: str, seed: int) -> dict[str, Any]:
    setting = Setting(**shared)
    rates = _transformers(setting, seed) if side == "transformers" else _engine(setting, side, seed)
    return {"rates": rates}


def _distinct(setting: Setting) -> list[Workload]:
    """The reward makes no difference here."""
    return list({(each.source, each.shape): each for each in setting.workloads()}.values())


def _engine(setting: Setting, name: str, seed: int) -> dict[str, float]:
    from components.engines.base import Decoding, Request
    from components.types import POLICY, Task

    rates = {}
    with baton_side.controller_of([*setting.overrides(engine=name), "sampling.max_tokens=512"]) as controller:
        trainer = controller.runtime.trainer
        engine = trainer.engines.by_name[POLICY]
        for workload in _distinct(setting):
            tasks = [Task("", row["question"]) for row in workloads.read(setting.data(workload))]
            prompts = [tuple(prompt) for prompt in trainer.text.encode(tasks) for _ in range(workload.samples)]
            for tokens in _warm_up_and_timed(setting, workload):
                asked = [Request(each, 1000 * seed + row, Decoding(tokens)) for row, each in enumerate(prompts)]
                engine.sync(trainer.policy, version=0)  # Which empties vLLM's prefix cache.
                start = time.perf_counter()
                count = sum(len(done.tokens) for done in engine.generate(asked))
                rates[workload.name] = count / (time.perf_counter() - start)
    return rates


def _transformers(setting: Setting, seed: int) -> dict[str, float]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_pretrained(setting.model, dtype=setting.precision).to(
        "cuda" if setting.gpu else "cpu"
    )
    tokenizer = AutoTokenizer.from_pretrained(setting.model, padding_side="left")
    rates = {}
    for workload in _distinct(setting):
        chats = [[{"role": "user", "content": row["question"]}] for row in workloads.read(setting.data(workload))]
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        for tokens in _warm_up_and_timed(setting, workload):
            options = {
                "do_sample": True,
                "top_k": 0,
                "max_new_tokens": tokens,
                "num_return_sequences": workload.samples,
            }
            start = time.perf_counter()
            new = model.generate(**inputs.to(model.device), **options)[:, inputs["input_ids"].shape[1] :].cpu()
            seconds, ends = time.perf_counter() - start, (new == tokenizer.eos_token_id).int()
            rates[workload.name] = int((ends.cumsum(dim=1) == ends).sum()) / seconds
    return rates


def _warm_up_and_timed(setting: Setting, workload: Workload) -> list[int]:
    return [workload.tokens] * (2 if setting.gpu else 1)
