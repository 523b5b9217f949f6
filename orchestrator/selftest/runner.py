"""Runs each check in a process of its own, so that a crash, a hang or a broken CUDA context ends only that one."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from importlib import metadata
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal, NamedTuple

import torch
import transformers

from components.engines.vllm.spec import installed_version
from orchestrator.config.hardware import Hardware
from orchestrator.console import counted
from orchestrator.selftest import engines, kernels, runs, speed, update
from orchestrator.selftest.base import Bench, Mismatch, NotHere
from orchestrator.trainer.devices import claim_device, device_name
from orchestrator.trainer.layout import ONE_PROCESS

Check = Callable[[Bench], str]
CHECKS: dict[str, Check] = {
    check.__name__: check
    for check in (
        *(update.attention, update.flex_attention, update.head, update.experts, update.gradients, update.optimiser),
        *(engines.decoding, engines.cuda_graphs, engines.vllm, engines.vllm_lora, kernels.cpu_kernels),
        *(runs.offload, runs.ddp, runs.fsdp, runs.rehearsal, speed.speed),
    )
}
_SECONDS_PER_CHECK = 600
_SHOWN_LOG_LINES = 30


class Outcome(NamedTuple):
    state: Literal["ok", "skipped", "FAILED"]
    words: str
    seconds: float = 0.0
    log: str = ""
    """The end of what a failed check printed."""


def machine(bench: Bench) -> str:
    """What a bug report has to say about where it ran."""
    count = counted(torch.get_num_threads(), "thread") if bench.device.type == "cpu" else counted(bench.gpus, "GPU")
    versions = [
        f"torch {torch.__version__}",
        *(f"{name} {metadata.version(name)}" for name in ("transformers", "lightning")),
    ]
    versions += [f"vLLM {version}"] if (version := installed_version()) else []
    return f"{device_name(bench.device)}, {count}; Python {sys.version.split()[0]}, {', '.join(versions)}"


def run(check: Check, hardware: Hardware) -> Outcome:
    # A fork needs no imports again, but CUDA does not survive one.
    context = multiprocessing.get_context("spawn" if hardware.gpus() else "fork")
    receiver, sender = context.Pipe(duplex=False)
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="baton-selftest-") as scratch:
        process = context.Process(target=_in_child, args=(check, hardware, Path(scratch), sender))  # type: ignore[attr-defined]
        sys.stdout.flush()
        process.start()
        sender.close()
        try:
            outcome = receiver.recv() if receiver.poll(_SECONDS_PER_CHECK) else Outcome("FAILED", "it did not end")
        except EOFError:
            process.join()
            cause = signal.Signals(-process.exitcode).name if process.exitcode < 0 else f"exit code {process.exitcode}"
            outcome = Outcome("FAILED", f"its process ended with {cause}")
        finally:
            process.kill()
            process.join()
        log = Path(scratch, "log")
        lines = log.read_text(errors="replace").splitlines() if outcome.state == "FAILED" and log.exists() else []
    return outcome._replace(seconds=time.perf_counter() - start, log="\n".join(lines[-_SHOWN_LOG_LINES:]))


def _in_child(check: Check, hardware: Hardware, folder: Path, sender: Connection) -> None:
    sys.stdout = sys.stderr = (folder / "log").open("w", buffering=1)
    for descriptor in (1, 2):  # Compilers and ranks write there directly.
        os.dup2(sys.stdout.fileno(), descriptor)
    os.chdir(folder)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        outcome = Outcome("ok", check(Bench(claim_device(hardware, ONE_PROCESS), hardware.gpus(), folder)))
    except NotHere as reason:
        outcome = Outcome("skipped", str(reason))
    except Mismatch as mismatch:
        outcome = Outcome("FAILED", str(mismatch))
    except Exception as error:
        traceback.print_exc()
        outcome = Outcome("FAILED", f"{type(error).__name__}: {error}".splitlines()[0])
    sender.send(outcome)
