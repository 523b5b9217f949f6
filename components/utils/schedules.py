"""Learning-rate schedules."""

from typing import Literal

from components.utils.curves import half_cosine

Schedule = Literal["constant", "linear", "cosine"]


def lr_share(step: int, steps: int, warmup: int, schedule: Schedule, final: float) -> float:
    """The learning rate at `step`, from 1, as a fraction of the peak. It reaches `final` after the last step."""
    if step <= warmup:
        return step / warmup
    progress = (step - warmup - 1) / (steps - warmup)
    left = {"constant": 1.0, "linear": 1 - progress, "cosine": half_cosine(progress)}[schedule]
    return final + (1 - final) * left
