"""What each saving is worth: the time of the phase that it acts on, with it alone switched off."""

import gc
import statistics
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.speed import baton_side, workloads
from benchmarks.speed.setting import Setting, spread
from orchestrator.console import columns

_GENERATION = ("cpu_kernels", "shared_prompts", "paged_cache", "shared_responses", "fused_projections", "cuda_graphs")
_UPDATE = (
    *("cpu_kernels", "skip_zero_advantage", "packing", "shared_prefixes", "sparse_attention", "flex_attention"),
    *("chunked_head", "lean_layers", "fused_optimiser"),
)
_PHASES = {
    "generate": _GENERATION,
    "generate, a third at a time": ("continuous_batching",),
    "update": _UPDATE,
    "wait for a checkpoint": ("background_saving",),
}


def show(setting: Setting) -> None:
    workload = setting.workloads()[0]
    table = [["phase", "switched off", "seconds", "against none"]]
    for phase, switches in _PHASES.items():
        idle = ("shared_responses", "cpu_kernels") if setting.gpu else ("cuda_graphs", "flex_attention")
        cases = ["none", *(switch for switch in switches if switch not in idle)]
        seconds = setting.call("savings:measure", name=workload.name, phase=phase, cases=cases)["seconds"]
        for case in cases:
            ratio = statistics.median(seconds[case]) / statistics.median(seconds["none"])
            table.append([phase, case, spread(seconds[case]), f"{ratio:.3g}×"])
    print(f"Each saving, on {workload.name} ({workload.shape}) with the native engine\n{columns(table)}")


def measure(shared: dict[str, Any], name: str, phase: str, cases: list[str]) -> dict[str, Any]:
    """Every case gets the same seeds, and so the same responses."""
    setting, workload = Setting(**shared), workloads.ALL[name]
    overrides = setting.overrides(workload, engine="native")
    if phase == "generate, a third at a time":
        overrides.append(f"engine.max_sequences={workload.prompts * workload.samples // 3}")
    seconds, batch = defaultdict(list), None
    for case in cases * setting.rounds:
        with baton_side.controller_of(
            overrides + ([] if case == "none" else [f"fast_path.{case}=false"])
        ) as controller:
            for _ in range(3 if setting.gpu and phase != "wait for a checkpoint" else 1):  # The last one counts.
                if phase == "update":
                    batch = batch or baton_side.sample(controller, seed=0)
                    taken = baton_side.update_seconds(controller, batch)
                elif phase == "wait for a checkpoint":
                    taken = _checkpoint_seconds(controller, setting.folder)
                else:
                    baton_side.sample(controller, seed=0)
                    taken = controller.runtime.stopwatch.take()["time/generate"]
            seconds[case].append(taken)
        del controller
        gc.collect()
    return {"seconds": seconds}


def _checkpoint_seconds(controller: Any, scratch: str) -> float:
    """How much longer a generation takes when a checkpoint is due before it and has to be whole after it."""
    from orchestrator.controller.saving import Saver
    from orchestrator.runs.folder import RunFolder

    settings, trainer, seconds = controller.settings, controller.runtime.trainer, []
    after_a_step = replace(controller.state, completed=replace(controller.state.completed, step=1))
    with tempfile.TemporaryDirectory(dir=scratch) as path:
        folder = RunFolder(Path(path))
        for log in (folder.metrics_file, folder.rollouts_file, folder.history_file):
            log.touch()  # A save flushes them.
        saver = Saver(folder, settings.checkpoint, trainer, controller.method)
        saver.checkpoints.create(None)
        for is_due in (False, False, True):
            start = time.perf_counter()
            if is_due:
                saver.save(after_a_step, best_step=None, wait=not settings.fast_path.background_saving)
            baton_side.sample(controller, seed=0)
            trainer.wait_for_save()
            seconds.append(time.perf_counter() - start)
    return seconds[2] - seconds[1]
