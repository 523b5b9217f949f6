"""Whole steps (generate, score, update) beside TRL."""

import itertools
import statistics
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.speed import baton_side, trl_search, trl_side, workloads
from benchmarks.speed.setting import Setting, spread
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.console import columns

_TIMED_STEPS = {False: 1, True: 3}
"""In each run on a CPU, where one of TRL's steps can take minutes, and on a GPU."""


def show(setting: Setting) -> None:
    if setting.trl is None and setting.workloads():
        setting = replace(setting, trl=trl_search.best(setting))
    table = [
        ["workload", "", "s/step", "speed", "generated", "trained", "peak GB", "of matrix peak", "generate + update s"]
    ]
    for workload in setting.workloads(stand_ins=True):
        if workload.stand_in:
            setting.call("steps:save_stand_in", name=workload.name)
        sides: dict[str, dict[str, list[float]]] = {"Baton": defaultdict(list), "TRL": defaultdict(list)}
        for seed, (side, figures) in itertools.product(range(setting.rounds), sides.items()):
            run = setting.call(f"steps:{side.lower()}", name=workload.name, seed=seed)
            figures["peak_gb"].append(run.pop("peak_gb"))
            for key, values in run.items():
                figures[key] += values[setting.warm_up :]
            print(f"{workload.name}, {side}: {', '.join(f'{each:.3g}' for each in run['seconds'])} s", file=sys.stderr)
        ours, theirs = sides.values()
        speed = statistics.median(theirs["seconds"]) / statistics.median(ours["seconds"])
        share = sum(ours["flops"]) / sum(ours["seconds"]) / setting.peak_flops
        phases = " + ".join(f"{statistics.median(ours[phase]):.3g}" for phase in ("generate", "update"))
        table.append([workload.name, "Baton", *_cells(ours, f"{speed:.1f}×"), f"{share:.0%}" if share else "", phases])
        table.append([workload.shape, "TRL", *_cells(theirs, ""), "", ""])
    print(f"A whole step: median and range\n{columns(table)}")


def _cells(figures: dict[str, list[float]], speed: str) -> list[str]:
    tokens = [f"{statistics.fmean(figures[key]):,.0f}" for key in ("generated", "trained")]
    return [spread(figures["seconds"]), speed, *tokens, f"{max(figures['peak_gb']):.2f}"]


def _plan(shared: dict[str, Any], name: str, seed: int) -> tuple[Setting, list[str], int]:
    setting, workload = Setting(**shared), workloads.ALL[name]
    steps = setting.warm_up + _TIMED_STEPS[setting.gpu]
    return setting, [*setting.overrides(workload), f"seed={seed}"], steps


def save_stand_in(shared: dict[str, Any], name: str) -> dict[str, Any]:
    from benchmarks.speed import stand_ins

    workload = workloads.ALL[name]
    folder = Path(Setting(**shared).model_of(workload))
    stand_ins.save(stand_ins.BY_NAME[str(workload.stand_in)], folder, workloads.sample_text())
    return {}


def baton(shared: dict[str, Any], name: str, seed: int) -> dict[str, Any]:
    from transformers import AutoConfig

    from benchmarks.speed.work import step_flops

    setting, overrides, steps = _plan(shared, name, seed)
    watched = baton_side.Watched
    lines = baton_side.train(overrides, setting.folder, lambda run: len(watched.batches) == steps).metrics()[1:]
    config = AutoConfig.from_pretrained(setting.model_of(workloads.ALL[name]))
    is_like_llama = name not in ("experts", "hybrid")
    return {
        "seconds": [end - start for start, end in itertools.pairwise(watched.starts)],
        "flops": [step_flops(config, *batch) if is_like_llama else 0 for batch in watched.batches],
        **{key: [line[f"tokens/{key}"] for line in lines] for key in ("generated", "trained")},
        **{key: [line[f"time/{key}"] for line in lines] for key in ("generate", "update")},
    }


def trl(shared: dict[str, Any], name: str, seed: int) -> dict[str, Any]:
    setting, overrides, steps = _plan(shared, name, seed)
    job, done = check(compose(overrides).config), itertools.count(1)
    figures = trl_side.train(setting, job, job.data.load().train, lambda model: next(done) == steps)
    return figures | {"trained": figures["generated"]}
