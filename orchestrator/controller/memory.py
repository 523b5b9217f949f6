"""Before any weight loads: whether the run fits this machine, and how large the engine's cache may be."""

from collections.abc import Sequence

import torch

from components.data.base import Splits
from components.errors import ConfigError, RunError
from components.types import Task
from components.utils.notices import notice
from orchestrator.config.job import Job
from orchestrator.config.preparing import Kind
from orchestrator.planning.advice import settings_that_fit
from orchestrator.planning.estimate import Estimate
from orchestrator.planning.machines import Machine, host_memory
from orchestrator.planning.mesh import check_mesh
from orchestrator.planning.planner import Planner
from orchestrator.planning.shapes import Shapes
from orchestrator.planning.wording import what_to_set, why_not
from orchestrator.trainer.devices import has_bfloat16
from orchestrator.trainer.layout import RankLayout

_BYTES_PER_TOKEN, _TEMPLATE_TOKENS = 3, 64


def estimate(job: Job, splits: Splits, layout: RankLayout, device: torch.device, kind: Kind) -> Estimate | None:
    """What the run needs, with its engine's cache sized. Raises `RunError` if the run cannot fit.

    Only the machine's total memory counts, and not what is free at the moment, so every attempt gets the same sizes.
    """
    if kind == "train":
        check_mesh(job, layout.size, has_images=splits.has_images)
    try:
        shapes = Shapes.of(job)
    except ConfigError:  # Loading that model will say the same, with more advice.
        return None
    except Exception as error:  # A model's own code may raise anything where it has no weights.
        notice(f"This run's memory cannot be estimated ({type(error).__name__}: {error}), so it is not checked.")
        return None
    gpu_memory = torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else None
    machine = Machine(
        gpu_memory, host_memory(), has_bfloat16(device), layout.local_size, layout.size // layout.local_size
    )
    planner = Planner(job, shapes, machine, kind, _longest_row(job, [*splits.train, *splits.validation, *splits.test]))
    needed = planner.estimate()
    if not needed.fits and job.guard.check_memory:
        advice = [what_to_set(settings_that_fit(planner)), "To try it as it is, set guard.check_memory=false."]
        raise RunError("\n".join(["This run does not fit this machine.", *why_not(needed), *advice]))
    return needed


def _longest_row(job: Job, tasks: Sequence[Task]) -> int | None:
    """In tokens, guessed from the text. None where an environment, tools or images may add any number."""
    if job.has_env or any(task.images or task.tools for task in tasks):
        return None
    longest = max((_size(task.prompt_text) + _given_size(job, task) for task in tasks), default=0)
    return (longest + _size(job.model.system_prompt or "")) // _BYTES_PER_TOKEN + _TEMPLATE_TOKENS


def _given_size(job: Job, task: Task) -> int:
    responses = [task.solution or "", *map(str, task.given.values())] if job.rollout.gives else []
    return max(map(_size, responses), default=0)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
