"""A small search for TRL's fastest settings on this machine, so that Baton is compared with TRL at its best."""

import statistics
from dataclasses import replace
from typing import Any

from benchmarks.speed.setting import Setting
from orchestrator.console import columns

_LEAST_GAIN = 1.03
"""A change that gains less is noise."""


def changes(setting: Setting) -> list[dict[str, Any]]:
    """Arguments of `GRPOConfig`, but for `micro_batch_tokens`, from which its batch size follows."""
    sizes = (6144, 24_576) if setting.gpu else (1050, 4200)
    generation = [{"cache_implementation": "static"}, {"use_transformers_continuous_batching": True}]
    return [
        *({"micro_batch_tokens": size} for size in sizes),
        *([] if setting.vllm else generation),
        {"torch_compile": True},
    ]


def best(setting: Setting) -> dict[str, Any]:
    """Try one change at a time on the first workload, and keep each that makes a step faster."""
    workload, table = setting.workloads()[0], [["change", "s/step", ""]]
    kept, fastest = {}, float("inf")
    for change in [{}, *changes(setting)]:
        name = " ".join(f"{key}={value}" for key, value in change.items()) or "none"
        try:
            run = replace(setting, trl=kept | change).call("steps:trl", name=workload.name, seed=0)
        except SystemExit as failure:
            table.append([name, "fails", str(failure).strip().splitlines()[-1][:100]])
            continue
        seconds = statistics.median(run["seconds"][setting.warm_up :])
        if is_kept := seconds * _LEAST_GAIN < fastest:
            kept, fastest = kept | change, seconds
        table.append([name, f"{seconds:.3g}", "kept" if is_kept and change else ""])
    print(f"TRL's settings, on {workload.name}\n{columns(table)}\n")
    return kept
