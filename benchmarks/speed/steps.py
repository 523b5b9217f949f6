"""Whole steps (generate, score, update) beside TRL."""

import itertools
import statistics
import sys
from collections import defaultdict
from typing import Any

from benchmarks.speed import baton_side, trl_side, workloads
from benchmarks.speed.setting import Setting, spread
from orchestrator.config.compose import compose
from orchestrator.config.job import check
from orchestrator.console import columns

_GPU_WARM_UP, _GPU_STEPS = 2, 3
"""A GPU's first steps compile and load kernels. A CPU's are timed like any other."""


def show(setting: Setting) -> None:
    table = [
        ["workload", "", "s/step", "speed", "generated", "trained", "peak GB", "of matrix peak", "generate + update s"]
    ]
    for workload in setting.workloads():
        sides: dict[str, dict[str, list[float]]] = {"Baton": defaultdict(list), "TRL": defaultdict(list)}
        for seed, (side, figures) in itertools.product(range(setting.rounds), sides.items()):
            run = setting.call(f"steps:{side.lower()}", name=workload.name, seed=seed)
            figures["peak_gb"].append(run.pop("peak_gb"))
            for key, values in run.items():
                figures[key] += values[_GPU_WARM_UP if setting.gpu else 0 :]
            print(f"{workload.name}, {side}: {spread(run['seconds'])} s a step", file=sys.stderr)
        ours, theirs = sides.values()
        speed = statistics.median(theirs["seconds"]) / statistics.median(ours["seconds"])
        share = sum(ours["flops"]) / sum(ours["seconds"]) / setting.peak_flops
        phases = " + ".join(f"{statistics.median(ours[phase]):.3g}" for phase in ("generate", "update"))
        table.append([workload.name, "Baton", *_cells(ours, f"{speed:.1f}×"), f"{share:.0%}", phases])
        table.append([workload.shape, "TRL", *_cells(theirs, ""), "", ""])
    print(f"A whole step: median and range\n{columns(table)}")


def _cells(figures: dict[str, list[float]], speed: str) -> list[str]:
    tokens = [f"{statistics.fmean(figures[key]):,.0f}" for key in ("generated", "trained")]
    return [spread(figures["seconds"]), speed, *tokens, f"{max(figures['peak_gb']):.2f}"]


def _plan(shared: dict[str, Any], name: str, seed: int) -> tuple[Setting, list[str], int]:
    setting, workload = Setting(**shared), workloads.ALL[name]
    steps = _GPU_WARM_UP + _GPU_STEPS if setting.gpu else workload.cpu_steps
    return setting, [*setting.overrides(workload), f"seed={seed}"], steps


def baton(shared: dict[str, Any], name: str, seed: int) -> dict[str, Any]:
    from transformers import AutoConfig

    from benchmarks.speed.work import step_flops

    setting, overrides, steps = _plan(shared, name, seed)
    watched = baton_side.Watched
    lines = baton_side.train(overrides, setting.folder, lambda run: len(watched.batches) == steps).metrics()[1:]
    config = AutoConfig.from_pretrained(setting.model)
    return {
        "seconds": [end - start for start, end in itertools.pairwise(watched.starts)],
        "flops": [step_flops(config, *batch) for batch in watched.batches],
        **{key: [line[f"tokens/{key}"] for line in lines] for key in ("generated", "trained")},
        **{key: [line[f"time/{key}"] for line in lines] for key in ("generate", "update")},
    }


def trl(shared: dict[str, Any], name: str, seed: int) -> dict[str, Any]:
    setting, overrides, steps = _plan(shared, name, seed)
    job, done = check(compose(overrides).config), itertools.count(1)
    figures = trl_side.train(setting, job, job.data.load().train, lambda model: next(done) == steps)
    return figures | {"trained": figures["generated"]}
