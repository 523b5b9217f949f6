"""How long a checkpoint takes to write, and so how early a run has to hear of its time limit."""

import math

from orchestrator.config.hardware import Hardware
from orchestrator.planning.machines import GB

LEAST_WARNING = 120
"""In seconds, for a run to leave its step and for its job to requeue, whatever the size of its checkpoint."""
_RANK_SPEED, _NODE_SPEED, _FILE_SYSTEM_SPEED = 0.5 * GB, 1 * GB, 5 * GB
"""Assumed bytes a second, for writing, flushing and checksumming."""


def save_seconds(checkpoint_bytes: int, hardware: Hardware, ranks_per_node: int, nodes: int) -> float:
    """Most of a checkpoint is the optimiser's state, which the ranks of the first replica write."""
    writers = hardware.shards(ranks_per_node * nodes)
    speed = min(writers * _RANK_SPEED, math.ceil(writers / ranks_per_node) * _NODE_SPEED, _FILE_SYSTEM_SPEED)
    return checkpoint_bytes / speed


def warning_seconds(saving: float) -> int:
    """Time for two saves, since one may have begun in the background just before the signal."""
    return LEAST_WARNING + int(2 * saving)
