import contextlib
import os
import re
import signal
import subprocess
import sys

import pytest
import torch

import baton
from components.engines.native import paged_attention
from components.models.fast import chunked_head, cpu_attention, lean_layers
from components.models.fast.prefix_tree import PrefixTree
from components.models.moe import grouped_products
from components.utils.processes import CODE_ROOT
from orchestrator.selftest import base, runner
from tests.runs import forks

ABSENT = ("mlflow", "optuna", "submitit", "openai", "matplotlib", "bm25s", "sacrebleu", "openpyxl", "jsonschema")
"""A stock PyTorch image has none of these."""
# Their metadata goes too, since that is how torchmetrics decides whether to import matplotlib.
HIDING = f"""
import sys
from importlib.metadata import Distribution
sys.modules.update(dict.fromkeys({ABSENT}))
from_name = Distribution.from_name
Distribution.from_name = lambda name: from_name("absent" if name in {ABSENT} else name)
"""


def selftest(folder, *checks, prepare=None):
    """The exit code, and each check's state. In a process of its own, since the checks fork."""
    process = forks.Process(target=_main, args=(folder / "said", checks, prepare))
    process.start()
    process.join()
    said = (folder / "said").read_text()
    print(said)
    return process.exitcode, dict(re.findall(r"^(\w+) +(ok|FAILED|skipped) ", said, re.MULTILINE))


def _main(file, checks, prepare):
    if prepare:
        prepare()
    with file.open("w") as said, contextlib.redirect_stdout(said):
        baton.main(["selftest", "--cpu", *checks])


def with_bfloat16():
    """Emulated where the processor has none, so that the limits for a GPU's precision are tried."""
    base.has_bfloat16 = lambda device: True


def with_wrong_kernels():
    backward, mask, columns, bias = (
        lean_layers._Gate.backward,
        PrefixTree._mask,
        chunked_head._columns,
        paged_attention._bias,
    )
    lean_layers._Gate.backward = staticmethod(lambda ctx, grad: backward(ctx, 1.02 * grad))
    PrefixTree._mask = lambda tree, block, window, dtype: mask(tree, block, window, dtype) * (len(tree.tokens) != 127)
    chunked_head._columns = lambda targets, words: columns(
        targets, slice(words.start, words.stop - 300 * (words.start > 0))
    )
    paged_attention._bias = lambda cache, readers, window: bias(cache, readers, window and window + 1)
    grouped_products._aligned = lambda rows, aligned=grouped_products._aligned: aligned(rows.roll(1, dims=0))
    attend = cpu_attention._OnTree.attend
    cpu_attention._OnTree.attend = lambda *arguments: 1.01 * attend(*arguments)
    torch.optim.AdamW.step = lambda optimiser: os.kill(os.getpid(), signal.SIGSEGV)


@pytest.mark.integration
def test_checks_pass_here_or_say_why_they_cannot_run(tmp_path):
    code, states = selftest(tmp_path, "head", "experts", "cuda_graphs", "gradients", "optimiser", "offload")
    assert code == 0 and states.pop("cuda_graphs") == "skipped" and list(states.values()) == ["ok"] * 5


@pytest.mark.integration
def test_each_broken_kernel_fails_its_check_and_a_crash_stops_no_other(tmp_path):
    checks = ("optimiser", "attention", "head", "experts", "gradients", "decoding", "cpu_kernels")
    assert selftest(tmp_path, *checks, prepare=with_wrong_kernels) == (1, dict.fromkeys(checks, "FAILED"))
    assert "its process ended with SIGSEGV" in (tmp_path / "said").read_text()
    assert "Error" not in (tmp_path / "said").read_text()  # Each check found a difference, and did not merely raise.


@pytest.mark.slow
def test_the_limits_hold_in_bfloat16(tmp_path):
    checks = ("attention", "head", "gradients", "decoding", "cpu_kernels")
    assert selftest(tmp_path, *checks, prepare=with_bfloat16) == (0, dict.fromkeys(checks, "ok"))


@pytest.mark.slow
def test_all_of_it_passes_without_the_packages_that_only_some_runs_need(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDING)
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, CODE_ROOT / "run.py", "selftest", "--cpu"], env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" ok  ") >= len(runner.CHECKS) - 4 and "tokens/s" in done.stdout


@pytest.mark.vllm
def test_vllm_passes_its_check(tmp_path):
    assert selftest(tmp_path, "vllm") == (0, {"vllm": "ok"})
