"""Run folders in the documented format, for the mirror to read."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from orchestrator.runs.files import append_lines, write_json
from orchestrator.runs.folder import RunFolder, Status


def make_run(
    path: Path, *, status: Status = Status.FINISHED, steps: int = 3, config: dict[str, Any] | None = None, **record: Any
) -> RunFolder:
    path.mkdir(parents=True)
    folder = RunFolder(path)
    tracking = {"enabled": True, "uri": None, "experiment": "baton"}
    folder.write_config({"steps": steps, "seed": 0, "optim": {"lr": 1e-6}, "tracking": tracking} | (config or {}))
    folder.update(**{"choices": {"algo": "grpo", "reward": "math", "model": "tiny"}, "overrides": []} | record)
    folder.set_status(status)
    append_lines(folder.metrics_file, [{"step": 0, "eval/pass_at_1": 0.125}])
    add_steps(folder, range(1, steps + 1))
    return folder


def add_steps(folder: RunFolder, steps: Iterable[int], seconds: float = 1.0) -> None:
    for step in steps:
        append_lines(folder.metrics_file, [{"step": step, "reward/mean": step / 8, "time/step": seconds}])
        episode = {"task_id": "t", "prompt": "1 + 1?", "response": f"answer {step}", "reward": 1.0, "correct": True}
        append_lines(folder.rollouts_file, [{"step": step, **episode, "stop_reason": "stop"}])


def make_study(path: Path, kind: str = "study", status: Status = Status.FINISHED, reason: str = "") -> Path:
    path.mkdir(parents=True, exist_ok=True)
    record = {"format_version": 1, "kind": kind, "name": path.name, "status": status.value, "reason": reason}
    write_json(path / "study.json", record)
    return path
