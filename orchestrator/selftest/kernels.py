"""The check of the C++ kernels, as this machine's compiler has built them."""

from dataclasses import replace

from components.kernels.library import load
from components.models.fast.cpu_attention import CpuAttention
from orchestrator.selftest import engines, update
from orchestrator.selftest.base import Bench, NotHere


def cpu_kernels(bench: Bench) -> str:
    if bench.device.type != "cpu":
        raise NotHere("they are for CPUs")
    if not (kernels := load()):
        raise NotHere("they cannot be compiled here")
    bench = replace(bench, cpu_kernels=True)
    update.attention_with(bench, CpuAttention(kernels))
    update.gradients(bench)
    return f"attention, gradients, and decoding of {engines.decoding(bench)}"
