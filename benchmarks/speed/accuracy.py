"""The default job's wall time to a fixed held-out accuracy. Start-up counts, and evaluations do not."""

import statistics
import time
from contextlib import closing
from typing import Any

from benchmarks.speed import baton_side, trl_side
from benchmarks.speed.setting import Setting
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.console import columns

TARGET, PROBLEMS, SEEDS, MOST_STEPS = 0.3, 100, (0, 1, 2), 20


def show(setting: Setting) -> None:
    if setting.is_random:
        print("The time to an accuracy is left out: it needs a trained model (--model).")
        return
    runs: dict[str, list[dict[str, Any]]] = {"Baton": [], "TRL": []}
    for seed in SEEDS:
        for side, found in runs.items():
            found.append(setting.call(f"accuracy:{side.lower()}", seed=seed))
    table = [["", *(f"seed {seed}" for seed in SEEDS), "median s"]]
    for side, found in runs.items():
        cells = [f"{run['seconds']:.0f} s, {len(run['scores'])} steps, {run['scores'][-1]:.0%}" for run in found]
        seconds = [run["seconds"] if run["scores"][-1] >= TARGET else float("inf") for run in found]
        table.append([side, *cells, f"{statistics.median(seconds):.0f}"])
    print(f"Until pass@1 on {PROBLEMS} held-out problems reaches {TARGET:.0%}\n{columns(table)}")


def _overrides(setting: Setting, seed: int) -> list[str]:
    return [*setting.overrides(), "optim.lr=2e-5", "eval.every=1", f"eval.problems={PROBLEMS}", f"seed={seed}"]


def _is_enough(scores: list[float]) -> bool:
    return len(scores) == MOST_STEPS or max(scores, default=0) >= TARGET


def baton(shared: dict[str, Any], seed: int) -> dict[str, Any]:
    def scores(run: Any) -> list[float]:
        return [line["eval/pass_at_1"] for line in run.metrics()[1:]]

    setting, start = Setting(**shared), time.perf_counter()
    run = baton_side.train(_overrides(setting, seed), setting.folder, lambda run: _is_enough(scores(run)))
    evaluating = sum(line["time/eval"] for line in run.metrics())
    return {"seconds": baton_side.Watched.starts[-1] - start - evaluating, "scores": scores(run)}


def trl(shared: dict[str, Any], seed: int) -> dict[str, Any]:
    """Its weights are evaluated as Baton's are: by Baton's engine and verifier, on the same problems."""
    setting, start = Setting(**shared), time.perf_counter()
    job = check(compose(_overrides(setting, seed)).config)
    splits, scores = job.data.load(), []

    def evaluate(model: Any) -> bool:
        scores.append(_pass_at_1(job, model, splits.validation[:PROBLEMS], len(scores) + 1, setting.precision))
        return _is_enough(scores)

    # Weights in bfloat16 would round most of each update away. Baton keeps its own in float32 too.
    figures = trl_side.train(setting, job, splits.train, evaluate, weights="float32")
    return {"seconds": figures["starts"][0] - start + sum(figures["seconds"]), "scores": scores}


def _pass_at_1(job: Any, model: Any, tasks: Any, step: int, precision: str) -> float:
    import torch

    from components.engines.base import Decoding, Request
    from components.engines.spec import Native
    from components.models.chat.prompts import PromptFormat
    from components.models.loading import load_tokenizer, stop_tokens
    from components.models.policy import Policy
    from components.types import Episode
    from components.utils.seeds import derive_seed

    tokenizer, policy = load_tokenizer(job.model), Policy.load(job.model, getattr(torch, precision), job.seed)
    stops = stop_tokens(policy.model, tokenizer)
    prompts, engine = PromptFormat(tokenizer, job.model, stops), Native().start(policy, model.device, stops)
    engine.load_weights(model.state_dict().items(), step)
    asked = [
        Request(tuple(ids), derive_seed(job.seed, "eval", "validation", step, slot, 0), Decoding(job.eval_max_tokens))
        for slot, ids in enumerate(prompts.encode(tasks))
    ]
    said = [prompts.decode(done.tokens) for done in engine.generate(asked)]
    episodes = [Episode(task, response=text) for task, text in zip(tasks, said, strict=True)]
    with closing(job.scorer()) as scorer:
        scorer.score(episodes)
    return statistics.fmean(bool(episode.score.correct) for episode in episodes)
