"""The settings of `hardware=slurm`, for both `sbatch` and the ranks. `conf/hardware/slurm.yaml` explains them."""

import math
import os
import re
from dataclasses import dataclass
from typing import Any

from components.errors import ConfigError
from components.utils.bounds import Count, Positive, PositiveInt
from orchestrator.config.hardware import Hardware
from orchestrator.planning.save_time import LEAST_WARNING

Options = dict[str, Any]
"""Options of `sbatch` by long name. True is a flag. None or False omits the option, even if a variable sets it."""

_RESERVED_OPTIONS = {
    "nodes": "Set hardware.nodes.",
    "ntasks": "Set hardware.nodes and hardware.devices.",
    "ntasks-per-node": "Set hardware.devices.",
    "cpus-per-task": "Set hardware.cpus.",
    "time": "Set hardware.time.",
    "signal": "Set hardware.time_to_save.",
    "job-name": "Jobs are found again by their names; use `comment` for your own label.",
    "output": "A job writes log.txt in its run's folder.",
    "error": "A job writes log.txt in its run's folder.",
    "array": "Add -m for a grid.",
    "wait": "The command follows its jobs anyway.",
}
_MINUTES = {"d": 1440, "h": 60, "m": 1, "s": 1 / 60}
_WITH_UNITS = re.compile(r"(\d+(?:\.\d+)?) ?(d|h|m|s)[a-z]* ?")
_CLOCK = re.compile(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)")


@dataclass(frozen=True, kw_only=True)
class Slurm(Hardware):
    nodes: PositiveInt
    server_nodes: Count
    gpu_type: str | None
    cpus: PositiveInt
    memory: str | None
    time: str | None
    partition: str | None
    account: str | None
    qos: str | None
    constraint: str | None
    setup: list[str]
    image: str | None
    image_options: list[str]
    python: str | None
    sbatch: dict[str, str | bool | int | None]
    time_to_save: PositiveInt | None
    retries: Count
    poll: Positive
    detach: bool
    driver: dict[str, str | bool | int | None]
    dry_run: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_ranks(self.nodes * self.ranks_per_node)
        if self.server_nodes and self.image:
            raise ConfigError(
                "Servers on hardware.server_nodes are started with srun, which a rank inside hardware.image cannot "
                "call. Put the servers on the ranks' nodes, or run them yourself and set engine.urls."
            )
        if self.memory and not re.fullmatch(r"0|\d+[MGT]B?", self.memory, re.IGNORECASE):
            raise ConfigError(f"hardware.memory={self.memory} should be a whole number with a unit, such as 64G.")
        if self.time and _minutes(self.time, "hardware.time") * 60 <= self._warning:
            raise ConfigError(
                f"hardware.time={self.time} leaves nothing to train in: a run stops {self._warning} s before its "
                "limit to save. Raise it, or set a lower hardware.time_to_save."
            )
        for key, options, allowed in (("sbatch", self.sbatch, ()), ("driver", self.driver, ("time", "cpus-per-task"))):
            for name in _with_long_names(options):
                if name in _RESERVED_OPTIONS and name not in allowed:
                    raise ConfigError(f"hardware.{key}.{name} cannot be set. {_RESERVED_OPTIONS[name]}")
        for name, value in (*self.run_options().items(), *self.driver_options().items()):
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise ConfigError(f"{name!r} is not the long name of an sbatch option, such as mail-type.")
            if name == "clusters" and value and (value == "all" or not re.fullmatch(r"[\w.,-]+", str(value))):
                raise ConfigError("The sbatch option clusters takes the clusters' names, with commas between them.")
            if re.search(r"[\n\r]", str(value)):
                raise ConfigError(f"The sbatch option {name} has a line break in its value. Take that out.")

    @property
    def ranks_per_node(self) -> int:
        return self.devices or 1

    @property
    def _warning(self) -> int:
        return self.time_to_save or LEAST_WARNING

    def reach_server_nodes(self) -> dict[str, list[str]]:
        """Returns, for each of the job's server nodes, the `srun` command that starts a process there.

        The new job step must not inherit this rank's task count, CPU binding or GPUs.
        """
        if not self.server_nodes:
            return {}
        from submitit.slurm.slurm import SlurmJobEnvironment

        own = [
            name for name in os.environ if re.match(r"SLURM_(?!CONF|JOB_ID$)|SRUN_|CUDA_VISIBLE|OMP_NUM_THREADS", name)
        ]
        step = ["env", *(word for name in own for word in ("-u", name)), "srun", "--export=ALL", "--overlap"]
        step += ["--nodes=1", "--ntasks=1", f"--cpus-per-task={self.cpus * self.ranks_per_node}"]
        return {node: [*step, f"--nodelist={node}"] for node in SlurmJobEnvironment().hostnames[self.nodes :]}

    def run_options(self) -> Options:
        gpus = ":".join(filter(None, [self.gpu_type, str(self.ranks_per_node)]))
        sbatch = _with_long_names(self.sbatch)
        has_own_gpu_request = "gpu" in str(sbatch.get("gres")) or sbatch.get("gpus") or sbatch.get("gpus-per-task")
        return {
            **self._shared_options(),
            "nodes": self.nodes + self.server_nodes,
            "ntasks-per-node": self.ranks_per_node,
            "gpus-per-node": None if self.accelerator == "cpu" or has_own_gpu_request else gpus,
            "cpus-per-task": self.cpus,
            **_without_unset({"mem": self.memory, "constraint": self.constraint}),
            "signal": f"USR2@{self._warning}",
        } | sbatch

    def driver_options(self) -> Options:
        own = _with_long_names(self.driver)
        if own.get("time"):
            own["time"] = _minutes(str(own["time"]), "hardware.driver.time")
        small: Options = {"nodes": 1, "ntasks-per-node": 1, "cpus-per-task": 1, "gpus-per-node": None}
        small |= {"mem": "2G", "signal": "B:USR2@60"}
        return self._shared_options() | small | own

    def _shared_options(self) -> Options:
        time = _minutes(self.time, "hardware.time") if self.time else None
        # Jobs have to be followed on the cluster that takes them, so it is named even where a variable chooses it.
        chosen = os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
        clusters = _with_long_names(self.sbatch).get("clusters", chosen)
        where = {"clusters": clusters, "partition": self.partition, "account": self.account, "qos": self.qos}
        return _without_unset(where | {"time": time}) | {"requeue": True, "open-mode": "append"}


def _with_long_names(options: Options) -> Options:
    named = {name.lstrip("-").replace("_", "-"): value for name, value in options.items()}
    return {"clusters" if name == "cluster" else name: value for name, value in named.items()}  # sbatch takes both.


def _without_unset(options: Options) -> Options:
    """Drops the options that are None, for which the site's defaults apply."""
    return {name: value for name, value in options.items() if value is not None}


def _minutes(time: str, key: str) -> int:
    """Parses a duration into minutes. A bare number is refused, because YAML reads an unquoted 4:00:00 as 14400."""
    if clock := _CLOCK.fullmatch(time):
        minutes = sum(int(part or 0) * unit for part, unit in zip(clock.groups(), _MINUTES.values(), strict=True))
    elif _WITH_UNITS.sub("", time.lower()):
        raise ConfigError(f"{key}={time} needs a unit, as in 90m, 12h or 2d. In a YAML file, put '4:00:00' in quotes.")
    else:
        minutes = sum(float(count) * _MINUTES[unit] for count, unit in _WITH_UNITS.findall(time.lower()))
    return math.ceil(minutes)
