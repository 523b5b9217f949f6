"""What every side of a benchmark shares: the machine, the precision, the model and the workloads."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.speed import isolation, workloads
from benchmarks.speed.workloads import Workload

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Setting:
    folder: str
    model: str
    is_random: bool
    machine: str
    gpu: bool
    precision: str
    peak_flops: float
    vllm: bool
    """Whether both trainers generate with vLLM."""
    missing: dict[str, str]
    """The workloads that cannot run, and why."""
    rounds: int = 1
    only: list[str] = field(default_factory=list)
    vllm_python: str | None = None
    trl: dict[str, Any] | None = None
    """What TRL's settings differ in from those of `trl_side`. With None, the table of steps searches for the best."""

    @property
    def warm_up(self) -> int:
        """How many of a run's first steps are not timed. They compile and load kernels."""
        return 2 if self.gpu else 1

    def describe(self) -> str:
        model = "random weights in Qwen3-0.6B's shape" if self.is_random else self.model
        lines = [
            f"{self.machine}, {self.precision} at up to {self.peak_flops / 1e9:,.0f} GFLOP/s",
            f"{model}, generating with {'vLLM' if self.vllm else 'the built-in engines'}",
            *(f"Left out: {name}, since {reason}" for name, reason in self.missing.items()),
        ]
        return "\n".join(lines)

    def workloads(self, *, stand_ins: bool = False) -> list[Workload]:
        chosen = (each for each in workloads.ALL.values() if each.name in (self.only or workloads.ALL))
        return [each for each in chosen if each.name not in self.missing and (stand_ins or not each.stand_in)]

    def model_of(self, workload: Workload | None) -> str:
        return str(Path(self.folder) / workload.stand_in) if workload and workload.stand_in else self.model

    def data(self, workload: Workload) -> Path:
        return workload.file(Path(self.folder))

    def overrides(self, workload: Workload | None = None, *, engine: str = "", model: str = "") -> list[str]:
        engine = engine or ("vllm" if self.vllm else "native")
        hardware = f"hardware={'gpu' if self.gpu else 'cpu'} hardware.precision={self.precision}"
        words = [f"model.path={model or self.model_of(workload)}", *hardware.split(), f"engine={engine}"]
        words += ["tracking.enabled=false", "checkpoint.every=0", "checkpoint.keep_best=false"]
        if workload:
            words += ["data=file", f"data.path={self.data(workload)}", "data.validation_size=0", "data.test_size=0"]
            words += [f"batch.prompts={workload.prompts}", f"batch.samples={workload.samples}", "eval.every=0"]
            words += [f"sampling.max_tokens={workload.tokens}", f"reward={workload.reward}", f"optim.lr={workloads.LR}"]
        return words

    def call(self, function: str, *python: str, **arguments: Any) -> dict[str, Any]:
        """`function` gets this setting as its argument `shared`."""
        name = f"benchmarks.speed.{function}"
        return isolation.call(name, Path(self.folder), *python, shared=asdict(self), **arguments)


def spread(values: Sequence[float]) -> str:
    """The median and the range."""
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


def survey(model: str | None, precision: str, folder: str) -> dict[str, Any]:
    import torch

    from benchmarks.speed import stand_ins
    from components.engines.vllm.spec import why_unusable
    from orchestrator.trainer.devices import compute_dtype, device_name

    gpu = torch.cuda.is_available()
    device = torch.device("cuda" if gpu else "cpu")
    dtype = compute_dtype(precision, device)
    precision = str(dtype).removeprefix("torch.")
    is_random = gpu and not model
    if is_random:
        model = str(stand_ins.save(stand_ins.QWEN3_600M, Path(folder) / "model", workloads.sample_text()))
    missing = workloads.write(Path(folder), model or SMOLLM)
    if is_random:
        missing["arithmetic"] = "a random model is never right, so Baton would skip every group"
    if not gpu:
        missing["long_responses"] = "it is sized for a GPU"
    threads = "" if gpu else f", {torch.get_num_threads()} threads"
    machine = f"{device_name(device)}{threads}, torch {torch.__version__}"
    peak = _peak_flops(device, dtype)
    setting = Setting(
        folder, model or SMOLLM, is_random, machine, gpu, precision, peak, gpu and not why_unusable(), missing
    )
    return {
        "setting": {
            key: value for key, value in asdict(setting).items() if key not in ("rounds", "only", "vllm_python", "trl")
        }
    }


def _peak_flops(device: Any, dtype: Any) -> float:
    """The best of twenty products of two large square matrices."""
    import torch

    size = 8192 if device.type == "cuda" else 2048
    left, right, product = torch.randn(3, size, size, device=device, dtype=dtype)
    seconds = []
    for _ in range(20):
        start = time.perf_counter()
        torch.mm(left, right, out=product)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)
