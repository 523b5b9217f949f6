"""The environment that `sbatch` runs in. Its `SBATCH_*` variables would win over a script's own options."""

import os
import re

from orchestrator.cluster.settings import Options

_NEVER = ("ARRAY_INX", "WAIT", "ERROR", "CLUSTERS")
"""These would change what a job is, or hide it."""
_GPUS = ("GPUS", "GPUS_PER_NODE", "GPUS_PER_TASK", "GPUS_PER_SOCKET", "NTASKS_PER_GPU", "CPUS_PER_GPU")
_MEMORY = ("MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU")
_RIVALS = {
    "time": ("TIMELIMIT",),
    "requeue": ("NO_REQUEUE",),
    "switches": ("REQ_SWITCH", "WAIT4SWITCH"),
    "gpus-per-node": _GPUS,
    **dict.fromkeys(("mem", "mem-per-cpu", "mem-per-gpu"), _MEMORY),
}
"""By option, the variables that decide the same thing under another name."""


def sbatch_environment(options: Options) -> dict[str, str]:
    """This process's variables, without those that would overrule `options`. The rest stay the site's defaults."""
    overruling = [*_NEVER]
    for name in options:
        overruling += [name.upper().replace("-", "_"), *_RIVALS.get(name, ())]
    if "gpus-per-node" in options and "gpu" in os.environ.get("SBATCH_GRES", ""):
        overruling.append("GRES")
    dropped = {"SLURM_CLUSTERS", *(f"SBATCH_{name}" for name in overruling)}
    if "SLURM_JOB_ID" in os.environ:  # A driver that is itself a job must not pass its own memory, CPUs and rank on.
        dropped |= {name for name in os.environ if re.match("SLURM_(?!CONF)|SRUN_", name)}
    return {name: value for name, value in os.environ.items() if name not in dropped}
