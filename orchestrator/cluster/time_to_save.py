"""Chooses how long before its time limit a job is warned, where `hardware.time_to_save` leaves that open."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from components.models.spec import TINY
from orchestrator.cluster.settings import Slurm
from orchestrator.config.job import check
from orchestrator.console import warn
from orchestrator.planning.machines import Machine
from orchestrator.planning.save_time import LEAST_WARNING, save_seconds, warning_seconds

_unreadable: set[str] = set()
"""The models whose config could not be read. Each further trial would wait for the network again."""


def with_time_to_save(slurm: Slurm, config: Mapping[str, Any], kind: str) -> Slurm:
    """Raises `ConfigError` if the time limit is too short to save in."""
    if slurm.time_to_save:
        return slurm
    path = config["model"]["path"]
    has_large_checkpoints = kind == "train" and not path.startswith(TINY) and path not in _unreadable
    return replace(slurm, time_to_save=_estimated(slurm, config) if has_large_checkpoints else LEAST_WARNING)


def _estimated(slurm: Slurm, config: Mapping[str, Any]) -> int:
    try:
        from orchestrator.planning.planner import Planner  # It imports torch, which is slow.
        from orchestrator.planning.shapes import Shapes

        job, machine = check(config, runs_here=False), Machine(None, 0, False, slurm.ranks_per_node, slurm.nodes)
        size = Planner(job, Shapes.of(job), machine).checkpoint_bytes
    except Exception as error:  # The job's node may have the network, or the packages, that this machine lacks.
        _unreadable.add(path := config["model"]["path"])
        cause = str(error).strip().partition("\n")[0]
        warn(
            f"The time to save {path} cannot be estimated here ({cause}), so its job is "
            f"warned {LEAST_WARNING} s before its limit. Set hardware.time_to_save if its checkpoints need longer."
        )
        return LEAST_WARNING
    return warning_seconds(save_seconds(size, slurm, slurm.ranks_per_node, slurm.nodes))
