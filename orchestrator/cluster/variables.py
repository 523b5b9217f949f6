"""Builds the environment for `sbatch`, whose `SBATCH_*` variables would override the job script's own options."""

import os
import re

from orchestrator.cluster.settings import Options

_ALWAYS_DROPPED = ("ARRAY_INX", "WAIT", "ERROR", "CLUSTERS")
"""These variables are always dropped, because they would change how a job runs or where it is found."""
_GPUS = ("GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK", "GPUS_PER_SOCKET", "NTASKS_PER_GPU", "CPUS_PER_GPU")
_MEMORY = ("MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU")
_CONFLICTING_VARIABLES = {
    "time": ("TIMELIMIT",),
    "requeue": ("NO_REQUEUE",),
    "switches": ("REQ_SWITCH", "WAIT4SWITCH"),
    "gpus-per-node": _GPUS,
    **dict.fromkeys(("mem", "mem-per-cpu", "mem-per-gpu"), _MEMORY),
}
"""For each option, the variables that set the same thing under another name."""


def sbatch_environment(options: Options) -> dict[str, str]:
    """Returns this process's variables, without those that would override `options`."""
    overruling = [*_ALWAYS_DROPPED]
    for name in options:
        overruling += [name.upper().replace("-", "_"), *_CONFLICTING_VARIABLES.get(name, ())]
    if "gpus-per-node" in options and "gpu" in os.environ.get("SBATCH_GRES", ""):
        overruling.append("GRES")
    dropped = {"SLURM_CLUSTERS", *(f"SBATCH_{name}" for name in overruling)}
    if "SLURM_JOB_ID" in os.environ:  # A driver that is itself a job must not pass its own memory, CPUs and rank on.
        dropped |= {name for name in os.environ if re.match("SLURM_(?!CONF)|SRUN_", name)}
    return {name: value for name, value in os.environ.items() if name not in dropped}
