"""Decides, before any weight loads, whether a run's device mesh can work and how its ranks read their models."""

from components.errors import ConfigError
from components.models.capabilities import why_not_context_parallel
from orchestrator.config.job import Job
from orchestrator.planning.shapes import config_of, models_in_update


def check_mesh(job: Job, ranks: int, *, has_images: bool = False) -> None:
    job.hardware.check_ranks(ranks)
    if (size := job.hardware.context_parallel) == 1:
        return
    refusal = f"hardware.context_parallel={size} cannot be used"
    if not job.fast_path.packing:
        raise ConfigError(
            f"{refusal} without packing, since its ranks share one packed row. Set fast_path.enabled=true and "
            "fast_path.packing=true, or hardware.context_parallel=1."
        )
    if has_images:
        raise ConfigError(f"{refusal} on tasks with images. Set hardware.context_parallel=1.")
    for key, spec in models_in_update(job).items():
        if reason := why_not_context_parallel(config_of(spec), size, trust_remote_code=spec.trust_remote_code):
            raise ConfigError(f"{refusal} with {key}={spec.path}: {reason}. Lower hardware.context_parallel.")


def reads_in_parts(job: Job, ranks: int, *, on_gpu: bool) -> bool:
    """Whether a training run builds its models on the meta device, and reads each weight only as it places it.

    A user's own reference or critic may compute with the weights while it is created, so it gets them whole.
    """
    if not all(
        type(each).create.__module__.startswith("components.") for each in (job.algo.reference, job.algo.critic)
    ):
        return False
    return on_gpu or job.hardware.is_sharded(ranks)
