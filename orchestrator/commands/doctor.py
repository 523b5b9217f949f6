"""`doctor`: tests each thing that Baton can use on this machine, and says how to fix what is broken."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from components.engines.vllm.spec import installed_version, why_unusable
from components.errors import BatonError
from components.sandbox.runner import Runner
from components.sandbox.spec import Sandbox
from orchestrator.cluster import scheduler
from orchestrator.commands._arguments import Parser
from orchestrator.console import columns, counted
from orchestrator.runs.folder import OUTPUTS
from orchestrator.runs.locks import why_locks_are_local, why_no_locks
from orchestrator.tracking.stores import Store


class Finding(NamedTuple):
    state: Literal["ok", "absent", "broken"]
    """Only optional things are reported as absent."""
    message: str


def main(arguments: list[str]) -> int:
    parser = Parser("doctor", "Check torch, GPUs, vLLM, SLURM, the sandbox, locks and MLflow. Exits with 1 on a fault.")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(CHECKS)}; all by default")
    asked = parser.parse_args(arguments).parts or list(CHECKS)
    if unknown := [name for name in asked if name not in CHECKS]:
        parser.error(f"there is no check {unknown[0]}; choose from {', '.join(CHECKS)}")
    findings = {name: CHECKS[name]() for name in asked}
    print(columns([(name, found.state, " ".join(found.message.split())) for name, found in findings.items()]))
    return int(any(found.state == "broken" for found in findings.values()))


def _torch() -> Finding:
    try:
        import torch

        torch.ones(2, requires_grad=True).sum().backward()
    except Exception as error:  # A damaged install raises anything.
        return Finding(
            "broken", f"{type(error).__name__}: {error}. Install it again: pip install --force-reinstall torch"
        )
    return Finding("ok", f"{torch.__version__} on Python {platform.python_version()}")


def _gpu() -> Finding:
    if not shutil.which("nvidia-smi"):
        return Finding("absent", "there is no NVIDIA driver, so runs here use the CPU")
    if _torch().state == "broken":
        return Finding("broken", "torch has to work first")
    import torch

    if not torch.version.cuda:
        return Finding(
            "broken", "this torch is built for CPUs. Install one for CUDA: pip install --force-reinstall torch"
        )
    if not torch.cuda.is_available():
        causes = f"Check `nvidia-smi`, CUDA_VISIBLE_DEVICES, and that the driver supports CUDA {torch.version.cuda}."
        return Finding("broken", f"torch sees no GPU. {causes}")
    try:
        (torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")).sum().item()
    except RuntimeError as error:
        return Finding("broken", f"{error} See with `nvidia-smi` whether it is busy, and that this torch supports it.")
    return Finding("ok", f"{counted(torch.cuda.device_count(), 'GPU')}: {torch.cuda.get_device_name()}")


def _vllm() -> Finding:
    install = "pip install 'vllm>=0.32,<0.36'"
    if not (version := installed_version()):
        return Finding("absent", f"the built-in engine is used. For faster generation on GPUs: {install}")
    if reason := why_unusable():
        return Finding("broken", f"{reason}. Install one of those: {install}")
    # In a process of its own: a build for another torch may crash as it loads.
    loaded = subprocess.run([sys.executable, "-c", "from vllm import LLM"], capture_output=True, text=True)
    if loaded.returncode:
        cause = loaded.stderr.strip().rpartition("\n")[2]
        return Finding(
            "broken", f"it does not load ({cause}). Install it with its own torch in a new environment: {install}"
        )
    return Finding("ok", version)


def _slurm() -> Finding:
    if not shutil.which("sbatch"):
        return Finding("absent", "there is no `sbatch`. For hardware=slurm, run Baton on a login node")
    try:
        scheduler.queue(timeout=20)
    except BatonError as error:
        return Finding("broken", f"{error} Check `scontrol ping` and SLURM_CONF.")
    return Finding("ok", "the scheduler answers. See a job's script with hardware=slurm hardware.dry_run=true")


def _sandbox() -> Finding:
    try:
        return Finding("ok", Runner(Sandbox()).require().tool)
    except BatonError as error:
        return Finding("broken" if shutil.which("bwrap") or shutil.which("apptainer") else "absent", str(error))


def _locks() -> Finding:
    if problem := why_no_locks(OUTPUTS) or why_locks_are_local(OUTPUTS):
        return Finding("broken", problem)
    return Finding("ok", f"`flock` works for {OUTPUTS.absolute()}")


def _mlflow() -> Finding:
    store = Store.choose()
    try:
        store.check_answers()
    except (BatonError, OSError) as error:
        return Finding(
            "broken", f"{store}: {error}. Start that server, or change MLFLOW_TRACKING_URI. Runs train anyway"
        )
    nearest = next(path for path in (store.file, *store.file.parents) if path.exists()) if store.file else Path()
    if store.file and not (os.access(nearest, os.W_OK) and (nearest == store.file or nearest.is_dir())):
        return Finding("broken", f"{nearest} cannot be written to. Run from another folder, or set MLFLOW_TRACKING_URI")
    return Finding("ok", f"{metadata.version('mlflow')}, writing to {store}")


CHECKS: dict[str, Callable[[], Finding]] = {
    "torch": _torch,
    "gpu": _gpu,
    "vllm": _vllm,
    "slurm": _slurm,
    "sandbox": _sandbox,
    "locks": _locks,
    "mlflow": _mlflow,
}
